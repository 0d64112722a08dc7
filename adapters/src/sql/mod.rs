//! What the databases share: their URLs' options, the names of their tables, and having a server
//! do the counting.

pub(crate) mod database;
pub(crate) mod names;
pub(crate) mod options;
pub(crate) mod outages;
pub(crate) mod pushdown;
