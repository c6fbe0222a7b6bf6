//! One piece of work for a driver: carry out a command or note the time, and say what is open now.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::machine::{Call, Failure, Job, Phase};
use super::record::{Command, Event, Outcome, Record};
use super::{WorkflowId, Workflows};
use crate::json::storable;
use crate::run::{Code, RunError};
use crate::session::{Log, LogError, SessionName, Usage};
use crate::tools::TaskFailure;

const MAX_RESULT_BYTES: usize = 1024 * 1024;
/// A task that is cut short this often is taken to be what crashes its host.
const MAX_LOSSES: u32 = 8;

/// Durable keeps these two types in its history: add to them, but change nothing. They hold ids
/// and times only, so that no user's data is stored there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errand {
    pub command: Option<Command>,
    /// When the timer was due that led here, since clocks differ.
    pub due: Option<DateTime<Utc>>,
    /// How often it was begun and never heard of again.
    pub losses: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Agenda {
    Open {
        commands: Vec<Command>,
        wakes_at: Option<DateTime<Utc>>,
    },
    /// It has ended, or was erased.
    Over {
        is_terminated: bool,
    },
    /// The store or a session was not to be had. The errand should be run again.
    Later,
}

impl Agenda {
    pub(super) fn of(record: &Record) -> Self {
        match &record.machine {
            Some(machine) if !machine.is_over() => {
                Self::Open { commands: machine.commands(), wakes_at: machine.wakes_at() }
            }
            over => Self::Over {
                is_terminated: over
                    .as_ref()
                    .is_some_and(|machine| matches!(machine.phase, Phase::Terminated(_))),
            },
        }
    }
}

/// For a job that has waited for its turn: the workflow may have been stopped or erased meanwhile.
pub(super) async fn is_still_open(log: &Log<Record>, job: &Job) -> Result<bool, RunError> {
    let record = log.current().await?;
    let open = record.machine.as_ref().zip(job.command());
    Ok(open.is_some_and(|(machine, command)| machine.job(&command).is_some()))
}

impl Workflows {
    /// A command that the log shows as finished is not carried out again.
    pub(super) async fn perform(self: &Arc<Self>, id: &WorkflowId, errand: &Errand) -> Agenda {
        let log = self.open(id);
        let agenda = async {
            if let Some(command) = &errand.command {
                self.carry_out(&log, command, errand.losses).await?;
            }
            let until = Utc::now().max(errand.due.unwrap_or_default());
            let tick = |record: &Record, _| {
                let is_due = record
                    .machine
                    .as_ref()
                    .and_then(|machine| machine.wakes_at())
                    .is_some_and(|time| time <= until);
                (
                    is_due.then(|| vec![Event::Ticked { until }]),
                    (!is_due).then(|| Agenda::of(record)),
                )
            };
            let agenda = loop {
                if let Some(agenda) = log.update(tick).await? {
                    break agenda;
                }
            };
            if matches!(agenda, Agenda::Over { .. }) {
                self.wind_up(&log).await?;
            }
            Ok::<_, RunError>(agenda)
        };
        agenda.await.unwrap_or_else(|error| {
            tracing::warn!(workflow = %id, "a workflow's step will be tried again: {error}");
            Agenda::Later
        })
    }

    async fn carry_out(
        self: &Arc<Self>,
        log: &Log<Record>,
        command: &Command,
        losses: u32,
    ) -> Result<(), RunError> {
        let open = log
            .current()
            .await?
            .machine
            .as_ref()
            .and_then(|machine| Some((machine.start.clone(), machine.job(command)?.clone())));
        let Some((start, job)) = open else { return Ok(()) };
        let (mut outcome, usage) = match &job.call {
            _ if losses >= MAX_LOSSES => (
                Outcome::Failed(TaskFailure::unknown(format!(
                    "its host stopped {losses} times while it ran"
                ))),
                Usage::default(),
            ),
            Some(Call::Tool { name, args }) => {
                let Some(outcome) = self.run_tool(log, &start, &job, name, args.clone()).await?
                else {
                    return Ok(());
                };
                (outcome, Usage::default())
            }
            Some(Call::Agent { .. }) | None => self.run_agent(log, &start, &job).await?,
        };
        if let Outcome::Done(result) = &outcome
            && let Err(why) = storable(result, MAX_RESULT_BYTES)
        {
            outcome = Outcome::Failed(TaskFailure::contract(format!("its result {why}")));
        }
        let finish = |record: &Record, _| {
            let is_open =
                record.machine.as_ref().is_some_and(|machine| machine.job(command).is_some());
            (
                is_open.then(|| {
                    vec![Event::TaskFinished {
                        command: command.clone(),
                        outcome: outcome.clone(),
                        usage,
                    }]
                }),
                (),
            )
        };
        log.update(finish).await?;
        if matches!(outcome, Outcome::Parked(_)) {
            // The decision may have come before the log said that the task waits for one.
            self.release_parked(&log.name).await?;
        }
        Ok(())
    }

    /// The task's failure if `error` is due to a log of `session` that no retry will mend.
    pub(super) async fn fail_if_damaged(
        &self,
        session: &SessionName,
        error: RunError,
    ) -> Result<TaskFailure, RunError> {
        if error.code == Code::Storage
            && let Err(damage @ LogError::Unreadable(_)) =
                self.runtime.sessions.open(session).current().await
        {
            return Ok(TaskFailure::unknown(format!("in its session, {damage}")));
        }
        Err(error)
    }

    /// What is left to do for a workflow that is over. It is safe to repeat.
    pub(super) async fn wind_up(&self, log: &Log<Record>) -> Result<(), RunError> {
        self.cancel_agents(log).await?;
        let sessions = &self.runtime.sessions;
        let marker = log.name.active_marker(&sessions.paths);
        let failure =
            log.cached().await.machine.as_ref().and_then(|machine| match &machine.phase {
                Phase::Failed(failure) => Some((machine.start.clone(), failure.clone())),
                _ => None,
            });
        // Once the marker is gone, this has been said.
        if let Some((start, Failure { job: task, code, message: cause, .. })) = failure
            && sessions.store.read(&marker, 0).await?.is_some()
        {
            let (agent, workflow) = (&start.session.agent, &start.id);
            tracing::warn!(agent, workflow, task, code, ?cause, "workflow failed");
        }
        Ok(sessions.store.delete(&marker, None).await?)
    }
}
