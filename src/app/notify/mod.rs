//! Gets news to the right owner, once, through a durable outbox.

pub(super) mod incidents;
pub mod outbox;
mod routing;

pub use self::routing::{Audience, Router};
