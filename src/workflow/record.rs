//! What a workflow's log records. These types are the stored format: add to them, but change nothing.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::WorkflowId;
use super::machine::Machine;
use crate::app::plan::Plan;
use crate::session::metadata::Pairs;
use crate::session::{Fold, SessionName, Usage, User};
use crate::tools::TaskFailure;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Started {
        start: Box<Start>,
    },
    TaskFinished {
        command: Command,
        outcome: Outcome,
        /// Of all attempts of this round.
        #[serde(default)]
        usage: Usage,
    },
    /// Time has passed. A driver's clock may be ahead of the writer's, so it says how much.
    Ticked {
        until: DateTime<Utc>,
    },
    /// For the task or the gated call that is named `to`.
    #[expect(clippy::enum_variant_names, reason = "the name is stored")]
    EventReceived {
        to: String,
        body: Value,
        by: String,
    },
    /// An agent that waited for an approval may have had it.
    Unparked,
    Canceled {
        reason: String,
    },
    Terminated {
        reason: String,
    },
}

/// All that a workflow runs on, so that no edit of the app changes one that has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub id: String,
    pub session: SessionName,
    pub session_digest: String,
    pub run: String,
    pub user: Option<User>,
    pub metadata: Pairs,
    pub input: Value,
    pub plan: Plan,
}

/// To carry out one job once. Each attempt and each repeat is a new command.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Command {
    /// `id`, `id[n]`, or either with `.undo`.
    pub job: String,
    pub serial: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done(Value),
    Failed(TaskFailure),
    /// The task's agent waits for these approvals, as a chat reply lists them.
    Parked(Vec<Value>),
}

/// A workflow's log, folded. There is no machine while there is no log.
#[derive(Debug, Default)]
pub struct Record {
    pub machine: Option<Machine>,
    pub events: u64,
}

impl Fold for Record {
    type Name = WorkflowId;
    type Event = Event;
    const FORMAT: &str = "agenthost_workflow";

    fn apply(&mut self, event: Event, at: DateTime<Utc>) -> Option<()> {
        self.events += 1;
        match (&mut self.machine, event) {
            (Some(machine), event) => machine.step(event, at),
            (None, Event::Started { start }) => self.machine = Some(Machine::new(*start, at)),
            (None, _) => return None,
        }
        Some(())
    }
}
