//! Checks what a footer or a page header claims before the Parquet library acts on it: the library
//! recurses through any schema and allocates any page size, and shows neither beforehand.

use std::ops::Range;

use crate::error::Fault;
use crate::limits::{DEEPEST, check_columns, check_nesting};

const SHORT: &str = "a footer or a page header ends early";

/// The schema is a list of nodes, each followed by its children.
pub(super) fn check_schema(footer: &[u8]) -> Result<(), Fault> {
    const SCHEMA: i64 = 2;
    const NAME: i64 = 4;
    const CHILDREN: i64 = 5;
    let mut thrift = Thrift(footer);
    thrift.find(SCHEMA)?;
    // The groups that are still open: how many children each lacks, and the length of its whole
    // name.
    let mut open: Vec<(i64, usize)> = Vec::new();
    let mut leaves = 0;
    for _ in 0..thrift.list()?.0 {
        let (mut id, mut name, mut children) = (0, 0, 0);
        while let Some(kind) = thrift.field(&mut id)? {
            match id {
                NAME => name = thrift.bytes()?.len(),
                CHILDREN => children = thrift.integer()?,
                _ => thrift.skip(kind, 0)?,
            }
        }
        while open.pop_if(|(lacks, _)| *lacks == 0).is_some() {}
        let name = open.last_mut().map_or(0, |(lacks, parent)| {
            *lacks -= 1;
            *parent + name
        });
        if children > 0 {
            check_nesting(open.len(), name)?;
            check_columns(children as usize)?;
            open.push((children, name));
        } else {
            leaves += 1;
            check_columns(leaves)?;
        }
    }
    Ok(())
}

/// The size that a page says it unpacks to, from the first bytes of its header.
pub(super) fn unpacked_size(header: &[u8]) -> Result<u64, Fault> {
    const UNCOMPRESSED_PAGE_SIZE: i64 = 2;
    let mut thrift = Thrift(header);
    thrift.find(UNCOMPRESSED_PAGE_SIZE)?;
    Ok(thrift.integer()?.try_into()?)
}

/// Where a page's compressed bytes lie, counted from the start of its header. `None` if it has
/// none.
pub(super) fn packed_bytes(header: &[u8]) -> Result<Option<Range<u64>>, Fault> {
    const COMPRESSED_PAGE_SIZE: i64 = 3;
    const DATA_PAGE_V2: i64 = 8;
    const LEVELS_LENGTHS: [i64; 2] = [5, 6];
    const IS_COMPRESSED: i64 = 7;
    const FALSE: u8 = 2;
    let mut size = 0;
    let mut levels: u64 = 0;
    let mut is_packed = true;
    let mut thrift = Thrift(header);
    let mut id = 0;
    while let Some(kind) = thrift.field(&mut id)? {
        match id {
            COMPRESSED_PAGE_SIZE => size = u32::try_from(thrift.integer()?)?.into(),
            DATA_PAGE_V2 => {
                let mut id = 0;
                while let Some(kind) = thrift.field(&mut id)? {
                    match id {
                        IS_COMPRESSED => is_packed = kind != FALSE,
                        _ if LEVELS_LENGTHS.contains(&id) => {
                            levels += u64::from(u32::try_from(thrift.integer()?)?)
                        }
                        _ => thrift.skip(kind, 0)?,
                    }
                }
            }
            _ => thrift.skip(kind, 0)?,
        }
    }
    let start = (header.len() - thrift.0.len()) as u64;
    Ok((is_packed && levels < size).then(|| start + levels..start + size))
}

/// Dremio kept a list in the field of a column chunk that Parquet has since given to the length of
/// a Bloom filter. This gives that field a number that nobody uses.
pub(super) fn without_foreign_fields(footer: &[u8]) -> Result<Vec<u8>, Fault> {
    /// Row groups, their chunks, and a chunk's metadata.
    const PATH: [i64; 3] = [4, 1, 3];
    const BLOOM_FILTER_LENGTH: i64 = 15;
    const LIST: u8 = 9;
    fn mend(thrift: &mut Thrift, path: &[i64], mended: &mut [u8]) -> Result<(), Fault> {
        let mut id = 0;
        loop {
            let at = mended.len() - thrift.0.len();
            match (thrift.field(&mut id)?, path) {
                (None, _) => return Ok(()),
                (Some(kind), [next, rest @ ..]) if id == *next => {
                    let structs = if kind == LIST { thrift.list()?.0 } else { 1 };
                    (0..structs).try_for_each(|_| mend(thrift, rest, mended))?;
                }
                (Some(LIST), []) if id == BLOOM_FILTER_LENGTH => {
                    // The upper bits are the step from the last field's number.
                    mended[at] |= 0xf0;
                    thrift.skip(LIST, 0)?;
                }
                (Some(kind), _) => thrift.skip(kind, 0)?,
            }
        }
    }
    let mut mended = footer.to_vec();
    mend(&mut Thrift(footer), &PATH, &mut mended)?;
    Ok(mended)
}

/// What is left of a value in Thrift's compact protocol.
struct Thrift<'a>(&'a [u8]);

impl<'a> Thrift<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        Ok(self.0.split_off(..length).ok_or(SHORT)?)
    }

    fn varint(&mut self) -> Result<u64, Fault> {
        let length = self
            .0
            .iter()
            .take(10)
            .position(|&byte| byte < 0x80)
            .ok_or(SHORT)?
            + 1;
        Ok(self
            .take(length)?
            .iter()
            .rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }

    fn integer(&mut self) -> Result<i64, Fault> {
        self.varint()
            .map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn bytes(&mut self) -> Result<&'a [u8], Fault> {
        let length = self.varint()?.try_into()?;
        self.take(length)
    }

    /// The number of items, and their type.
    fn list(&mut self) -> Result<(u64, u8), Fault> {
        let head = self.take(1)?[0];
        Ok((
            if head >> 4 == 15 {
                self.varint()?
            } else {
                u64::from(head >> 4)
            },
            head & 15,
        ))
    }

    /// Moves `id` on to a struct's next field, and returns its type.
    fn field(&mut self, id: &mut i64) -> Result<Option<u8>, Fault> {
        let head = self.take(1)?[0];
        match head {
            0 => return Ok(None),
            1..16 => *id = self.integer()?,
            _ => *id = id.saturating_add((head >> 4).into()),
        }
        Ok(Some(head & 15))
    }

    fn find(&mut self, wanted: i64) -> Result<(), Fault> {
        let mut id = 0;
        loop {
            let kind = self.field(&mut id)?.ok_or("a required field is missing")?;
            if id == wanted {
                return Ok(());
            }
            self.skip(kind, 0)?;
        }
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Result<(), Fault> {
        match kind {
            1 | 2 => Ok(()),
            3 => self.take(1).map(drop),
            4..=6 => self.varint().map(drop),
            7 => self.take(8).map(drop),
            8 => self.bytes().map(drop),
            9 | 10 if depth < DEEPEST => {
                let (items, kind) = self.list()?;
                // In a list, a boolean takes a byte.
                (0..items).try_for_each(|_| self.skip(kind.max(3), depth + 1))
            }
            12 if depth < DEEPEST => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
                Ok(())
            }
            _ => Err("a field is of an unknown type".into()),
        }
    }
}
