//! One piece of work in a workflow: a task, one element of its `for_each`, or the undoing of either.

use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

use crate::app::plan::Policy;
use crate::session::{Usage, digest};
use crate::workflow::record::Command;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub name: String,
    /// Its task's position in the plan.
    pub task: usize,
    /// Its position and value in the task's `for_each`.
    pub element: Option<(usize, Value)>,
    /// For an undo, the result of the job that it undoes.
    pub undoes: Option<Value>,
    pub stage: Stage,
    /// Resolved when the round begins. Waits and approvals have none.
    pub call: Option<Call>,
    pub policy: Policy,
    /// Of its `repeat`, from 0.
    pub round: u32,
    /// Its agent has waited for an approval in this round, so there has been a run.
    pub has_parked: bool,
    pub(super) failures: u32,
    pub(super) serial: u32,
    pub(super) earlier_usage: Usage,
    pub(super) round_usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Tool { name: String, args: Map<String, Value> },
    Agent { slug: String, task: String, session: Option<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// Waits only for a place among those that run in parallel.
    Ready,
    Running,
    Sleeping {
        until: DateTime<Utc>,
        then: Waking,
    },
    AwaitsEvent {
        deadline: Option<DateTime<Utc>>,
    },
    /// Its tool call waits for approval by one of these roles, or with none by the owner.
    Gated {
        roles: Vec<String>,
    },
    /// Its agent waits for these approvals.
    Parked(Vec<Value>),
    Done(Value),
    Skipped,
    Failed,
    /// The workflow ended or failed before it did.
    Dropped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waking {
    Finish,
    Retry,
    Repeat,
}

impl Job {
    pub(super) fn new(name: String, task: usize, element: Option<(usize, Value)>) -> Self {
        let (undoes, call, policy, round, failures, serial, earlier_usage, round_usage) =
            Default::default();
        Self {
            name,
            task,
            element,
            undoes,
            stage: Stage::Ready,
            call,
            policy,
            round,
            has_parked: false,
            failures,
            serial,
            earlier_usage,
            round_usage,
        }
    }

    pub fn command(&self) -> Option<Command> {
        (self.stage == Stage::Running)
            .then(|| Command { job: self.name.clone(), serial: self.serial })
    }

    /// The same for every attempt of one round. It is stored, and tools are given it.
    pub fn key(&self, workflow: &str, round: u32) -> String {
        digest(&[workflow, &self.name, &round.to_string()])
    }

    /// Whether any driver has been told to carry it out.
    pub fn has_run(&self) -> bool {
        self.serial > 0
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Done(_) | Stage::Skipped | Stage::Failed | Stage::Dropped)
    }

    pub fn due(&self) -> Option<DateTime<Utc>> {
        match self.stage {
            Stage::Sleeping { until, .. } => Some(until),
            Stage::AwaitsEvent { deadline } => deadline,
            _ => None,
        }
    }

    pub fn usage(&self) -> Usage {
        [self.earlier_usage, self.round_usage].into_iter().sum()
    }

    /// The name of the event that decides on its gated call. No plan's event can have it.
    pub fn gate_event(&self) -> String {
        format!("approve.{}.{}", self.name.replace('[', ".").replace(']', ""), self.round)
    }
}
