//! Passes on every row of a few columns, each read as the caller says.

use std::sync::Mutex;

use foldhash::{HashMap, HashSet};

use super::queue::{self, Part, Worker};
use super::scan::{Routes, Scan, kept_rows};
use crate::background::check_wanted;
use crate::error::Fault;
use crate::profile::require_column;
use crate::read::{
    Batch, Cells, DataFile, Field, Kind, Layout, Misfit, NO_TIME, Reading, Sink, Want, as_key,
    number_of,
};
use crate::sync::lock;
use crate::{BatchColumn, Error, ReadAs, RowBatch, Texts};

pub(super) struct Stream<'a> {
    pub columns: &'a [(String, ReadAs)],
    pub each: &'a (dyn Fn(RowBatch) + Sync),
    /// The rows of each batch that has been passed on, by its place. A scan that is run again in
    /// another style must not repeat them.
    pub sent: Mutex<HashMap<(usize, usize, usize), usize>>,
}

impl Stream<'_> {
    pub fn run(&self, scan: &Scan) -> Result<(), Error> {
        // A column's key is its name in lower case, unless case tells two columns apart.
        let names = self.columns.iter().map(|(name, _)| name.trim());
        let keys: Vec<_> = names
            .flat_map(|name| [name.to_owned(), name.to_lowercase()])
            .collect();
        let wanted = keys.iter().map(|key| (key.as_str(), Reading::default()));
        let want = scan.want(wanted, Layout::WholeRows);
        let workers = queue::read_all(scan, &want, || Streaming {
            stream: self,
            scan,
            want: &want,
            file: &scan.table.files[0],
            place: (0, 0, 0),
            routes: Routes::default(),
            fields: Vec::new(),
            keys: HashSet::default(),
        })?;
        let mut fields: Vec<Field> = workers
            .into_iter()
            .flat_map(|worker| worker.fields)
            .collect();
        let mut seen = HashSet::default();
        fields.retain(|field| seen.insert(field.key.clone()));
        scan.time_field(&fields)?;
        for (column, _) in self.columns {
            let names = fields.iter().map(|field| field.name.as_str());
            require_column(&scan.table.name, names, column)?;
        }
        Ok(())
    }
}

/// One thread's share of a stream.
struct Streaming<'a> {
    stream: &'a Stream<'a>,
    scan: &'a Scan<'a>,
    want: &'a Want<'a>,
    file: &'a DataFile,
    place: (usize, usize, usize),
    routes: Routes,
    /// Every column met, and their keys.
    fields: Vec<Field>,
    keys: HashSet<String>,
}

impl<'a> Worker<'a> for Streaming<'a> {
    fn start(&mut self, file: &'a DataFile, (number, part): Part) {
        self.file = file;
        self.place = (number, part, 0);
    }
}

impl Sink for Streaming<'_> {
    fn batch(&mut self, batch: &dyn Batch, _: bool) -> Result<bool, Fault> {
        check_wanted()?;
        let batches = [batch, &self.file.partition.repeated(batch.rows())];
        if self.routes.update(batches, self.want) {
            let fields = batches.iter().flat_map(|batch| &batch.header().fields);
            let new = fields.filter(|field| self.keys.insert(field.key.clone()));
            self.fields.extend(new.cloned());
        }
        let times = self.routes.times(batches, self.scan, self.want)?;
        let kept = kept_rows(batch.rows(), &times, self.want);
        let mut rows = RowBatch::empty(self.place, self.stream.columns);
        self.place.2 += 1;
        if kept.is_empty() {
            return Ok(true);
        }
        rows.rows = kept.len();
        for (cells, (name, read_as)) in rows.columns.iter_mut().zip(self.stream.columns) {
            let found = batches
                .iter()
                .find_map(|&batch| Some((batch, batch.header().find(name)?)));
            match found {
                Some((batch, column)) => *cells = self.read(batch, column, *read_as, &kept)?,
                None => fill_with_nulls(cells, kept.len()),
            }
        }
        let before = lock(&self.stream.sent).insert(rows.place, rows.rows);
        match before {
            None => (self.stream.each)(rows),
            Some(before) if before == rows.rows => {}
            Some(_) => {
                return Err("its quoting is unclear; write a quote inside a cell as \"\"".into());
            }
        }
        Ok(true)
    }
}

impl Streaming<'_> {
    fn read(
        &self,
        batch: &dyn Batch,
        column: usize,
        read_as: ReadAs,
        kept: &[u32],
    ) -> Result<BatchColumn, Fault> {
        let field = &batch.header().fields[column];
        match (read_as, field.skipped) {
            (ReadAs::Time, _) => {
                let times = batch.times(column, self.scan.order)?;
                Ok(BatchColumn::Times(
                    kept.iter().map(|&row| times[row as usize]).collect(),
                ))
            }
            (_, Some(reason)) => {
                Err(format!("the column `{}` is of no use: {reason}", field.name).into())
            }
            (ReadAs::Number, None) => numbers(batch, column, kept).map(BatchColumn::Numbers),
            (ReadAs::Label | ReadAs::Key, None) => {
                texts(batch, column, kept, read_as).map(BatchColumn::Texts)
            }
        }
    }
}

fn fill_with_nulls(cells: &mut BatchColumn, rows: usize) {
    match cells {
        BatchColumn::Numbers(numbers) => numbers.resize(rows, f64::NAN),
        BatchColumn::Texts(texts) => texts.pad(rows),
        BatchColumn::Times(times) => times.resize(rows, NO_TIME),
    }
}

fn reading(kind: Kind) -> Reading<'static> {
    Reading {
        kind,
        expected: kind,
        ..Reading::default()
    }
}

/// The index in `kept` of each of `rows`, which are among them.
fn indexes<'r>(kept: &'r [u32], rows: &'r [u32]) -> impl Iterator<Item = usize> + 'r {
    let mut index = 0;
    rows.iter().map(move |&row| {
        while kept[index] < row {
            index += 1;
        }
        index
    })
}

fn numbers(batch: &dyn Batch, column: usize, kept: &[u32]) -> Result<Vec<f64>, Fault> {
    let mut numbers = vec![f64::NAN; kept.len()];
    let read = batch.read(column, &reading(Kind::Number), kept, &mut |cells, rows| {
        if let Cells::Numbers(cells) = cells {
            indexes(kept, rows)
                .zip(cells)
                .for_each(|(i, &number)| numbers[i] = number);
        }
    });
    match read {
        Ok(()) => Ok(numbers),
        Err(Misfit::Fault(fault)) => Err(fault),
        // Booleans, and numbers that are kept as text.
        Err(Misfit::Found(_)) => {
            let texts = texts(batch, column, kept, ReadAs::Label)?;
            let name = &batch.header().fields[column].name;
            let number = |row| number_of(texts.get(row).unwrap_or_default(), name);
            (0..kept.len()).map(number).collect()
        }
    }
}

fn texts(batch: &dyn Batch, column: usize, kept: &[u32], read_as: ReadAs) -> Result<Texts, Fault> {
    let mut texts = Texts::default();
    let read = batch.read(column, &reading(Kind::Text), kept, &mut |cells, rows| {
        if let Cells::Labels(labels) = cells {
            for (i, label) in indexes(kept, rows).zip(labels) {
                texts.pad(i);
                match read_as {
                    ReadAs::Key => texts.push(Some(&as_key(label))),
                    _ => texts.push(Some(label)),
                }
            }
        }
    });
    read.map_err(|misfit| match misfit {
        Misfit::Fault(fault) => fault,
        Misfit::Found(_) => format!(
            "the column `{}` holds lists or maps",
            batch.header().fields[column].name
        )
        .into(),
    })?;
    texts.pad(kept.len());
    Ok(texts)
}
