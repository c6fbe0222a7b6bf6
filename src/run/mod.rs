//! Runs: admission to a session, the one agent loop, and its ending.

mod admission;
mod agent_loop;
mod approvals;
mod audit;
mod background;
mod calls;
mod capacity;
mod claim;
mod compaction;
mod ending;
mod entry;
mod error;
mod group_chat;
mod handoff;
mod next;
mod orchestrator;
mod retention;
mod runtime;
#[cfg(test)]
mod tests;
mod tool_call;
mod voice;

use std::sync::Arc;

pub use admission::{Want, no_such_run, no_such_session};
pub use approvals::no_such_approval;
pub use audit::Audited;
pub use background::read_work;
pub use capacity::capacity_problem;
pub use error::{Code, RunError};
pub use orchestrator::{Orchestrator, Origin};
pub use runtime::Runtime;

use crate::app::Agent;
use crate::model::Fragment;
use crate::session::{Owner, Run, SessionId};

/// One request for a run, from any entry point.
pub struct Turn {
    pub agent: Arc<Agent>,
    pub owner: Owner,
    pub session: Choice,
    pub want: Want,
    pub observer: Option<Observer>,
}

/// Which of its owner's sessions a turn is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// By an id that the caller gave.
    Named(SessionId),
    /// By an id of our own making.
    Issued(SessionId),
    /// The one that the user has open, or else a new one.
    Open,
}

/// A run that has ended without failing, or is parked or in the background.
#[derive(Clone, Debug)]
pub struct Finished {
    pub session: SessionId,
    pub run: Run,
}

pub enum Progress<'a> {
    /// Another run has the session.
    Waiting,
    Spoken(Spoken<'a>),
    /// The run as the log now has it.
    Stored(&'a SessionId, &'a Run),
}

#[derive(Clone, Copy)]
pub struct Spoken<'a> {
    pub fragment: Fragment<'a>,
    /// Who speaks, in a team.
    pub agent: Option<&'a str>,
    /// False for a speech that is not the team's answer.
    pub is_answer: bool,
}

/// Called on the run's own task, so it must not wait.
pub type Observer = Arc<dyn Fn(Progress) + Send + Sync>;
