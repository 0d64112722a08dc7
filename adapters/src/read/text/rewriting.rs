//! Rewrites a stream, byte for byte, into the form that the parsers read.

use std::io::{self, BufRead, BufReader, Read};

pub(super) trait Rewrite: Send {
    /// Rewrites the next `bytes` in place. `following` is the byte after them, if there is one.
    fn rewrite(&mut self, bytes: &mut [u8], following: Option<u8>);

    /// Called at the end of the stream.
    fn finish(&self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Rewritten<R, W> {
    text: BufReader<R>,
    rewrite: W,
}

impl<R: Read, W> Rewritten<R, W> {
    pub fn new(text: R, rewrite: W) -> Self {
        Self {
            text: BufReader::new(text),
            rewrite,
        }
    }
}

impl<R: Read, W: Rewrite> Read for Rewritten<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.text.read(buffer)?;
        if read == 0 && !buffer.is_empty() {
            self.rewrite.finish()?;
        }
        let following = self.text.fill_buf()?.first().copied();
        self.rewrite.rewrite(&mut buffer[..read], following);
        Ok(read)
    }
}

/// Turns each `\"` into `""`.
#[derive(Default)]
pub(super) struct DoubledQuotes {
    is_escaped: bool,
}

impl Rewrite for DoubledQuotes {
    fn rewrite(&mut self, bytes: &mut [u8], following: Option<u8>) {
        for i in 0..bytes.len() {
            self.is_escaped = bytes[i] == b'\\' && !self.is_escaped;
            if self.is_escaped && bytes.get(i + 1).copied().or(following) == Some(b'"') {
                bytes[i] = b'"';
            }
        }
    }
}

/// Puts each object of a JSON array, or of a stream of indented objects, on a line of its own.
#[derive(Default)]
pub(super) struct JsonLines {
    in_array: bool,
    /// Brackets that are open in the current item.
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    /// An item has ended, and no line ending has been written for it yet.
    owes_line_ending: bool,
}

impl Rewrite for JsonLines {
    fn rewrite(&mut self, bytes: &mut [u8], _: Option<u8>) {
        for byte in bytes {
            if self.in_string {
                self.in_string = self.is_escaped || *byte != b'"';
                self.is_escaped = *byte == b'\\' && !self.is_escaped;
                continue;
            }
            let is_between_items = self.depth == 0;
            match *byte {
                b'"' => self.in_string = true,
                b'[' | b']' if is_between_items && self.in_array == (*byte == b']') => {
                    self.in_array = !self.in_array;
                    *byte = self.gap();
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if !is_between_items => {
                    self.depth -= 1;
                    self.owes_line_ending = self.depth == 0;
                }
                b',' if is_between_items && self.in_array => *byte = self.gap(),
                b'\n' | b'\r' if is_between_items => *byte = self.gap(),
                b'\n' | b'\r' => *byte = b' ',
                _ => {}
            }
        }
    }

    fn finish(&self) -> io::Result<()> {
        match self.in_array || self.depth > 0 {
            true => Err(io::Error::other("its JSON ends before a closing bracket")),
            false => Ok(()),
        }
    }
}

impl JsonLines {
    fn gap(&mut self) -> u8 {
        if std::mem::take(&mut self.owes_line_ending) {
            b'\n'
        } else {
            b' '
        }
    }
}
