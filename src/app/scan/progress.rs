//! How far a pass has come.

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Listing,
    Walking { entities: usize },
    Checking { datasets: usize },
    Writing { changes: usize },
}

pub type Progress<'a> = &'a (dyn Fn(Step) + Sync);
