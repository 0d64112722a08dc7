//! Hands the pieces of a table's files to all threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::scan::Scan;
use crate::Error;
use crate::background::check_wanted;
use crate::error::{Fault, decoding};
use crate::read::{DataFile, Piece, Pieces, Sink, Want};
use crate::sync::lock;

/// Where a piece lies: the number of its file, and its [`Piece::part`].
pub(super) type Part = (usize, usize);

/// What one thread does with the pieces that it takes.
pub(super) trait Worker<'a>: Sink + Send {
    /// The batches that follow are from this part.
    fn start(&mut self, file: &'a DataFile, part: Part);

    /// It failed, and will take no more.
    fn give_up(&mut self) {}
}

/// Reads every piece, and returns each thread's worker.
pub(super) fn read_all<'a, W: Worker<'a>>(
    scan: &Scan<'a>,
    want: &'a Want<'a>,
    new_worker: impl Fn() -> W + Sync,
) -> Result<Vec<W>, Error> {
    let unopened = |file| (file, Mutex::new(Progress::Unopened));
    let queue = Queue {
        files: scan.files().map(unopened).collect(),
        want,
        next: AtomicUsize::new(0),
        failed: AtomicBool::new(false),
    };
    let work = |_| {
        let mut worker = new_worker();
        let done = queue.drain(&mut worker);
        if done.is_err() {
            queue.failed.store(true, Relaxed);
            worker.give_up();
        }
        done.map(|()| worker)
    };
    let threads = (0..rayon::current_num_threads()).into_par_iter();
    threads.with_max_len(1).map(work).collect()
}

/// A thread keeps to a file of its own while unopened ones remain, so that compressed files unpack
/// side by side; after that it helps with the others' files.
struct Queue<'a> {
    files: Vec<(&'a DataFile, Mutex<Progress<'a>>)>,
    want: &'a Want<'a>,
    next: AtomicUsize,
    failed: AtomicBool,
}

enum Progress<'a> {
    Unopened,
    Open(Pieces<'a>),
    Finished,
}

impl<'a> Queue<'a> {
    fn drain(&self, worker: &mut impl Worker<'a>) -> Result<(), Error> {
        let own = std::iter::repeat_with(|| self.next.fetch_add(1, Relaxed))
            .take_while(|&i| i < self.files.len());
        for i in own.chain(0..self.files.len()) {
            let file = self.files[i].0;
            decoding(file.name(), || {
                while let Some(piece) = self.take(i)? {
                    worker.start(file, (i, piece.part));
                    (piece.read)(worker)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn take(&self, i: usize) -> Result<Option<Piece<'a>>, Fault> {
        check_wanted()?;
        let (file, progress) = &self.files[i];
        let mut progress = lock(progress);
        // Left finished unless a piece comes out, so that nobody reads on after a failure.
        let mut pieces = match std::mem::replace(&mut *progress, Progress::Finished) {
            _ if self.failed.load(Relaxed) => return Ok(None),
            Progress::Finished => return Ok(None),
            Progress::Unopened => file.pieces(self.want)?,
            Progress::Open(pieces) => pieces,
        };
        let piece = pieces.next().transpose()?;
        if piece.is_some() {
            *progress = Progress::Open(pieces);
        }
        Ok(piece)
    }
}
