//! Gets news to the right owner, once, through a durable outbox.

pub(super) mod announce;
mod message;
pub mod outbox;
mod routing;
mod storm;
mod told;

pub use self::routing::{Audience, Router};
