//! Works out which entities a Markdown text is about: from its front matter, or the names in its
//! prose.

mod declared;
mod named;

pub use self::{
    declared::{KEY, declared},
    named::{Ambiguity, Named, Names},
};
