//! A session is an append-only log of events; everything known about it is a fold of that log.

mod cache;
mod erase;
mod event;
mod format;
mod log;
pub mod metadata;
mod name;
mod paths;
mod run;
mod state;
mod state_change;
#[cfg(test)]
mod tests;

pub use cache::{Cache, Sessions};
pub use erase::Listed;
pub use event::*;
pub use format::Fold;
pub use log::{Log, LogError};
pub use name::{Owner, SessionId, SessionName, digest, random_id};
pub use paths::{Paths, app_name};
pub use run::*;
pub use state::{Item, Session};
pub use state_change::{MAX_STATE_BYTES, StateChange};
