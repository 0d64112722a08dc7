//! Reads one column chunk page by page. Dictionary codes are counted as codes, so that each
//! distinct value is looked at once, and nulls are counted but never placed.

use std::sync::Arc;

use arrow_schema::DataType;
use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunks::Chunks;
use super::hybrid::{self, Codes, Corrupt, SHORT, bits_at};
use super::picking::{Pick, Picker};
use crate::error::Fault;
use crate::read::arrow::{kind_of, micros_per_unit, to_micros};
use crate::read::{Cells, Kind, Reading};
use crate::rows::Packed;
use crate::simd::vectorised;

/// Values converted at a time, so that they stay in the first-level cache.
const RUN: usize = 512;

/// Receives cells, and how often each occurs if not once.
type Emit<'a> = &'a mut dyn FnMut(Cells<'_>, Option<&[u32]>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decoder {
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    Strings,
    Booleans,
    /// With the bytes of a value and the microseconds in its unit, if it is a plain integer.
    Times(Option<(usize, (i64, i64))>),
}

impl Decoder {
    /// `None` leaves the chunk to the Arrow reader.
    pub fn new(
        chunk: &ColumnChunkMetaData,
        data_type: &DataType,
        reading: &Reading,
    ) -> Option<Self> {
        use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
        // Old writers list BIT_PACKED for levels that a flat column does not have.
        #[expect(deprecated)]
        let known = |encoding| {
            matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE | RLE_DICTIONARY)
                || (encoding == Encoding::BIT_PACKED && chunk.encodings().any(|e| e == RLE))
        };
        if kind_of(data_type) != Ok(reading.kind)
            || reading.origin != 0.0
            || (reading.is_loose && reading.kind != reading.expected)
            || !chunk.encodings().all(known)
        {
            return None;
        }
        match (chunk.column_type(), data_type, reading.kind) {
            (physical, _, Kind::Time) => {
                let bytes = match (physical, data_type) {
                    (Type::INT32, DataType::Date32) => Some(4),
                    (Type::INT64, DataType::Timestamp(..)) => Some(8),
                    _ => None,
                };
                Some(Self::Times(bytes.zip(micros_per_unit(data_type))))
            }
            (Type::BYTE_ARRAY, _, Kind::Text) => Some(Self::Strings),
            (Type::BOOLEAN, DataType::Boolean, _) => Some(Self::Booleans),
            (Type::INT32, DataType::UInt32, _) => Some(Self::U32),
            (Type::INT32, small, _) if small.is_integer() => Some(Self::I32),
            (Type::INT64, DataType::Int64, _) => Some(Self::I64),
            (Type::INT64, DataType::UInt64, _) => Some(Self::U64),
            (Type::FLOAT, DataType::Float32, _) => Some(Self::F32),
            (Type::DOUBLE, DataType::Float64, _) => Some(Self::F64),
            _ => None,
        }
    }

    /// Whether it can give the values of sampled rows, in a chunk of `rows` rows.
    pub fn can_sample(self, rows: i64) -> bool {
        self != Self::Times(None) && u32::try_from(rows).is_ok()
    }

    /// `picker` has the sampled rows, and `deleted` those that are not to be counted.
    pub fn read(
        self,
        chunks: Chunks,
        chunk: &ColumnChunkMetaData,
        picker: &mut Picker,
        mut deleted: Picker,
        emit: Emit,
    ) -> Result<(), Fault> {
        let mut left = usize::try_from(chunk.num_values())?;
        let defined = u8::try_from(chunk.column_descr().max_def_level())?;
        let mut pages = SerializedPageReader::new(Arc::new(chunks), chunk, left, None)?;
        let mut dictionary = Dictionary::default();
        while let Some(page) = pages.get_next_page()? {
            let rows = page.num_values() as usize;
            if let Page::DictionaryPage { buf, .. } = page {
                if rows > buf.len() * 8 || !dictionary.counts.is_empty() {
                    return Err("a dictionary page is implausible".into());
                }
                dictionary = Dictionary {
                    values: buf,
                    counts: vec![0; rows],
                    ..Dictionary::default()
                };
                continue;
            }
            left = left
                .checked_sub(rows)
                .ok_or("it has more values than its footer says")?;
            let (values, levels, data) = split_levels(&page, defined)?;
            let nulls = || {
                (
                    Codes::new(levels, defined.ilog2() as u8 + 1),
                    defined.into(),
                )
            };
            let picks = picker.next_page(rows, (values < rows).then(nulls))?;
            let deleted = deleted.next_page(rows, (values < rows).then(nulls))?;
            match page.encoding() {
                _ if values == deleted.len() => {}
                _ if matches!(self, Self::Times(_)) => {
                    emit(Cells::Present(values - deleted.len()), None)
                }
                Encoding::PLAIN if self == Self::Booleans => {
                    let mut counts = [0; 2];
                    hybrid::bits(data, values, &mut counts)?;
                    uncount(&deleted, &mut counts, |index| Ok(bits_at(data, index, 1)))?;
                    emit_booleans(counts, emit);
                }
                Encoding::PLAIN => self.plain(data, values, None, &mut without(&deleted, emit))?,
                Encoding::RLE if self == Self::Booleans => {
                    let mut counts = [0; 2];
                    let data = data.get(4..).ok_or(SHORT)?;
                    hybrid::count(data, 1, values, &mut counts)?;
                    let mut flags = Codes::new(data, 1);
                    uncount(&deleted, &mut counts, |index| flags.get(index))?;
                    emit_booleans(counts, emit);
                }
                Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY if self != Self::Booleans => {
                    if dictionary.counted + values > u32::MAX as usize {
                        dictionary.flush(self, emit)?;
                    }
                    let (&width, codes) = data.split_first().ok_or(SHORT)?;
                    hybrid::count(codes, width, values, &mut dictionary.counts)?;
                    let mut codes = Codes::new(codes, width);
                    uncount(&deleted, &mut dictionary.counts, |index| codes.get(index))?;
                    dictionary.counted += values;
                }
                other => {
                    return Err(
                        format!("a page is in {other}, which its footer does not list").into(),
                    );
                }
            }
            match page.encoding() {
                _ if picks.is_empty() => {}
                Encoding::PLAIN => self.pick(data, &picks, picker)?,
                Encoding::RLE => {
                    let mut flags = Codes::new(data.get(4..).ok_or(SHORT)?, 1);
                    for pick in picks {
                        picker.set(pick, boolean(flags.get(pick.index)?));
                    }
                }
                _ => dictionary.note(data, &picks)?,
            }
        }
        dictionary.pick(self, picker)?;
        if left > 0 {
            return Err("it has fewer values than its footer says".into());
        }
        Ok(dictionary.flush(self, emit)?)
    }

    fn plain(
        self,
        data: &[u8],
        values: usize,
        weights: Option<&[u32]>,
        emit: Emit,
    ) -> Result<(), Corrupt> {
        match self {
            Self::I32 => numbers(data, values, weights, emit, |raw| {
                i32::from_le_bytes(raw).into()
            }),
            Self::U32 => numbers(data, values, weights, emit, |raw| {
                u32::from_le_bytes(raw).into()
            }),
            Self::I64 => numbers(data, values, weights, emit, |raw| {
                i64::from_le_bytes(raw) as f64
            }),
            Self::U64 => numbers(data, values, weights, emit, |raw| {
                u64::from_le_bytes(raw) as f64
            }),
            Self::F32 => numbers(data, values, weights, emit, |raw| {
                f32::from_le_bytes(raw).into()
            }),
            Self::F64 => numbers(data, values, weights, emit, f64::from_le_bytes),
            Self::Strings => strings(data, values, weights, emit),
            Self::Booleans | Self::Times(_) => Ok(()),
        }
    }

    /// Gives `picker` the values of `picks` from plain `data`. Among strings they must ascend.
    fn pick(self, data: &[u8], picks: &[Pick], picker: &mut Picker) -> Result<(), Corrupt> {
        fn fixed<const BYTES: usize>(
            (data, picks, picker): (&[u8], &[Pick], &mut Picker),
            convert: impl Fn([u8; BYTES]) -> Packed,
        ) -> Result<(), Corrupt> {
            let values = data.as_chunks().0;
            for &pick in picks {
                picker.set(pick, convert(*values.get(pick.index).ok_or(SHORT)?));
            }
            Ok(())
        }
        let page = (data, picks, &mut *picker);
        match self {
            Self::I32 => fixed(page, |raw| Packed::number(i32::from_le_bytes(raw).into())),
            Self::U32 => fixed(page, |raw| Packed::number(u32::from_le_bytes(raw).into())),
            Self::I64 => fixed(page, |raw| Packed::number(i64::from_le_bytes(raw) as f64)),
            Self::U64 => fixed(page, |raw| Packed::number(u64::from_le_bytes(raw) as f64)),
            Self::F32 => fixed(page, |raw| Packed::number(f32::from_le_bytes(raw).into())),
            Self::F64 => fixed(page, |raw| Packed::number(f64::from_le_bytes(raw))),
            Self::Times(Some((4, unit))) => fixed(page, |raw| {
                Packed::time(to_micros(i32::from_le_bytes(raw).into(), unit))
            }),
            Self::Times(Some((_, unit))) => fixed(page, |raw| {
                Packed::time(to_micros(i64::from_le_bytes(raw), unit))
            }),
            Self::Times(None) => Ok(()),
            Self::Booleans => {
                for &pick in picks {
                    picker.set(pick, boolean(bits_at(data, pick.index, 1)));
                }
                Ok(())
            }
            Self::Strings => {
                let mut rest = data;
                let mut passed = 0;
                let mut cell = Packed::NULL;
                for &pick in picks {
                    if passed <= pick.index {
                        for _ in passed..pick.index {
                            next_string(&mut rest)?;
                        }
                        cell = Packed::label(next_string(&mut rest)?);
                        passed = pick.index + 1;
                    }
                    picker.set(pick, cell);
                }
                Ok(())
            }
        }
    }
}

#[derive(Default)]
struct Dictionary {
    values: Bytes,
    counts: Vec<u32>,
    counted: usize,
    /// The sampled values, by their codes.
    picks: Vec<Pick>,
}

impl Dictionary {
    /// Looks up the codes of `picks` in a page's `data`.
    fn note(&mut self, data: &[u8], picks: &[Pick]) -> Result<(), Corrupt> {
        let (&width, codes) = data
            .split_first()
            .filter(|(width, _)| **width <= 32)
            .ok_or(SHORT)?;
        let mut codes = Codes::new(codes, width);
        for &pick in picks {
            let index = codes.get(pick.index)?;
            self.picks.push(Pick { index, ..pick });
        }
        Ok(())
    }

    fn pick(&mut self, decoder: Decoder, picker: &mut Picker) -> Result<(), Corrupt> {
        if decoder != Decoder::Strings {
            return decoder.pick(&self.values, &self.picks, picker);
        }
        // Strings cannot be looked up by index. Of a small dictionary all are packed; in a large
        // one the picks are met on one walk.
        if self.counts.len() > 4 * self.picks.len() {
            self.picks.sort_unstable_by_key(|pick| pick.index);
            return decoder.pick(&self.values, &self.picks, picker);
        }
        let mut rest = &self.values[..];
        let labels = (0..self.counts.len()).map(|_| next_string(&mut rest).map(Packed::label));
        let labels = labels.collect::<Result<Vec<_>, _>>()?;
        for &pick in &self.picks {
            picker.set(pick, *labels.get(pick.index).ok_or(SHORT)?);
        }
        Ok(())
    }

    fn flush(&mut self, decoder: Decoder, emit: Emit) -> Result<(), Corrupt> {
        if std::mem::take(&mut self.counted) > 0 {
            decoder.plain(&self.values, self.counts.len(), Some(&self.counts), emit)?;
            self.counts.fill(0);
        }
        Ok(())
    }
}

/// The number of non-null values in a data page, its definition levels and its values' bytes.
fn split_levels(page: &Page, defined: u8) -> Result<(usize, &[u8], &[u8]), Corrupt> {
    let rows = page.num_values() as usize;
    let (levels, data) = match page {
        Page::DataPageV2 {
            buf,
            def_levels_byte_len,
            rep_levels_byte_len,
            ..
        } => {
            let levels = buf.get(*rep_levels_byte_len as usize..).ok_or(SHORT)?;
            levels
                .split_at_checked(*def_levels_byte_len as usize)
                .ok_or(SHORT)?
        }
        _ if defined == 0 => (&[][..], &page.buffer()[..]),
        Page::DataPage {
            buf,
            def_level_encoding: Encoding::RLE,
            ..
        } => {
            let (&length, rest) = buf.split_first_chunk().ok_or(SHORT)?;
            rest.split_at_checked(u32::from_le_bytes(length) as usize)
                .ok_or(SHORT)?
        }
        _ => return Err("nulls are in an obsolete encoding"),
    };
    if defined == 0 {
        return Ok((rows, levels, data));
    }
    let mut counts = [0; 256];
    hybrid::count(
        levels,
        defined.ilog2() as u8 + 1,
        rows,
        &mut counts[..=defined.into()],
    )?;
    Ok((counts[usize::from(defined)] as usize, levels, data))
}

fn numbers<const BYTES: usize>(
    data: &[u8],
    values: usize,
    weights: Option<&[u32]>,
    emit: Emit,
    convert: impl Fn([u8; BYTES]) -> f64,
) -> Result<(), Corrupt> {
    let mut run = [0.0; RUN];
    for (i, raw) in data
        .as_chunks()
        .0
        .get(..values)
        .ok_or(SHORT)?
        .chunks(RUN)
        .enumerate()
    {
        let run = &mut run[..raw.len()];
        vectorised(
            #[inline(always)]
            || {
                run.iter_mut()
                    .zip(raw)
                    .for_each(|(number, &raw)| *number = convert(raw))
            },
        );
        emit(
            Cells::Numbers(run),
            weights.map(|weights| &weights[i * RUN..][..raw.len()]),
        );
    }
    Ok(())
}

fn strings(
    mut data: &[u8],
    values: usize,
    weights: Option<&[u32]>,
    emit: Emit,
) -> Result<(), Corrupt> {
    let mut run: [&[u8]; RUN] = [&[]; RUN];
    for start in (0..values).step_by(RUN) {
        let run = &mut run[..RUN.min(values - start)];
        for label in run.iter_mut() {
            *label = next_string(&mut data)?;
        }
        emit(
            Cells::Labels(run),
            weights.map(|weights| &weights[start..][..run.len()]),
        );
    }
    Ok(())
}

/// Takes the `deleted` values off the counts of their codes.
fn uncount(
    deleted: &[Pick],
    counts: &mut [u32],
    mut code_at: impl FnMut(usize) -> Result<usize, Corrupt>,
) -> Result<(), Corrupt> {
    for pick in deleted {
        let count = counts.get_mut(code_at(pick.index)?).ok_or(SHORT)?;
        *count = count.saturating_sub(1);
    }
    Ok(())
}

/// Passes on a page's values, which come in order, less the `deleted` ones.
fn without(mut deleted: &[Pick], emit: Emit) -> impl FnMut(Cells<'_>, Option<&[u32]>) {
    fn live<T: Copy>(run: &[T], first: usize, deleted: &[Pick]) -> Vec<T> {
        let mut live = Vec::with_capacity(run.len());
        let mut start = 0;
        for pick in deleted {
            live.extend_from_slice(&run[start..pick.index - first]);
            start = pick.index - first + 1;
        }
        live.extend_from_slice(&run[start..]);
        live
    }
    let mut first = 0;
    move |cells, weights| {
        let in_run;
        let count = deleted.partition_point(|pick| pick.index < first + RUN);
        (in_run, deleted) = deleted.split_at(count);
        match cells {
            Cells::Numbers(run) if count > 0 => {
                emit(Cells::Numbers(&live(run, first, in_run)), None)
            }
            Cells::Labels(run) if count > 0 => emit(Cells::Labels(&live(run, first, in_run)), None),
            _ => emit(cells, weights),
        }
        first += RUN;
    }
}

fn emit_booleans(counts: [u32; 2], emit: Emit) {
    emit(Cells::Labels(&[b"false", b"true"]), Some(&counts));
}

#[inline(always)]
fn next_string<'a>(data: &mut &'a [u8]) -> Result<&'a [u8], Corrupt> {
    let (&length, rest) = data.split_first_chunk().ok_or(SHORT)?;
    let (text, rest) = rest
        .split_at_checked(u32::from_le_bytes(length) as usize)
        .ok_or(SHORT)?;
    *data = rest;
    Ok(text)
}

fn boolean(bit: usize) -> Packed {
    Packed::label(if bit == 0 { b"false" } else { b"true" })
}
