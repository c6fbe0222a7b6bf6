//! Runs: admission to a session, the one agent loop, and its ending.

mod admission;
mod agent_loop;
mod approvals;
mod calls;
mod claim;
mod compaction;
mod error;
mod next;
mod runtime;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use admission::Want;
pub use error::{Code, RunError};
pub use runtime::Runtime;

use crate::app::Agent;
use crate::model::Fragment;
use crate::session::{Run, SessionName};

/// One request for a run, from any entry point.
pub struct Turn {
    pub agent: Arc<Agent>,
    pub session: SessionName,
    pub want: Want,
    pub observer: Option<Observer>,
}

pub enum Progress<'a> {
    /// Another run has the session.
    Waiting,
    Fragment(Fragment<'a>),
    /// The run as the log now has it.
    Stored(&'a Run),
}

/// Called on the run's own task, so it must not wait.
pub type Observer = Arc<dyn Fn(Progress) + Send + Sync>;
