//! CritMin, the worked model adapter: a lexicon model of critical-mineral supply risk in filings
//! and news. It counts words from its own lists, and has learnt nothing from data.

mod corpus;
mod documents;
mod edgar;
mod lexicon;
mod model;

pub use corpus::{Mood, write_corpus};
pub use documents::{Document, Documents};
pub use edgar::{Edgar, Filing};
pub use model::Features;
