//! A session is an append-only log of events; everything known about it is a fold of that log.

mod cache;
mod event;
mod format;
mod log;
mod name;
mod run;
mod state;
#[cfg(test)]
mod tests;

pub use cache::Sessions;
pub use event::*;
pub use log::{Log, LogError};
pub use name::{Owner, SessionId, SessionName, digest, random_id};
pub use run::*;
pub use state::{Item, Session};
