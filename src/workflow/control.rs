//! What is done to a workflow from outside: read it, post to it, stop it, erase it, revive it.
//! Each is one append to its log, and then a nudge to its driver.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::addressee::{addressee, check_running};
use super::id::{WorkflowId, of_session};
use super::record::{Event, Record, Start};
use super::status::{envelope, runtime_status};
use super::{Nudge, Workflows};
use crate::run::{Code, RunError};
use crate::session::LogError;

const MAX_LISTED: usize = 25;
/// How long a marker may precede its workflow's log.
const LONGEST_START: Duration = Duration::from_secs(600);
/// A workflow that has moved within this time is being driven.
const QUIET: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Keeps the results so far.
    Cancel,
    Terminate,
}

pub fn no_such_workflow() -> RunError {
    Code::NotFound.because("there is no such workflow")
}

impl Workflows {
    /// Reading a quiet workflow also has its driver checked on, which revives one that a crash lost.
    pub async fn status(
        self: &Arc<Self>,
        id: &WorkflowId,
        is_visible: impl Fn(&Start) -> bool,
    ) -> Result<Value, RunError> {
        self.read(id, is_visible).await?.ok_or_else(no_such_workflow)
    }

    async fn read(
        self: &Arc<Self>,
        id: &WorkflowId,
        is_visible: impl Fn(&Start) -> bool,
    ) -> Result<Option<Value>, LogError> {
        let log = self.open(id);
        let look = |record: &Record, silence| {
            let machine = record.machine.as_ref().filter(|machine| is_visible(&machine.start));
            (
                None,
                machine.map(|machine| (envelope(machine), !machine.is_over() && silence >= QUIET)),
            )
        };
        let Some((envelope, is_quiet)) = log.update(look).await? else { return Ok(None) };
        if is_quiet && let Err(error) = self.nudge(id, Nudge::Check).await {
            tracing::warn!(workflow = %id, "a workflow could not be checked on: {error}");
        }
        Ok(Some(envelope))
    }

    /// The latest of one session's workflows, or with no session of all the agent's.
    pub async fn list(
        self: &Arc<Self>,
        agent: &str,
        session_digest: Option<&str>,
    ) -> Result<Vec<Value>, RunError> {
        let within = session_digest.map_or(agent.to_owned(), |digest| of_session(agent, digest));
        let mut found = self.find(&self.runtime.sessions.paths.workflows(), &within).await?;
        found.sort_by_key(|(_, modified)| std::cmp::Reverse(*modified));
        found.truncate(MAX_LISTED);
        let read = |(id, _): (WorkflowId, _)| async move {
            match self.read(&id, |_| true).await {
                // One damaged log must not hide the others. Its own status says what is wrong.
                Err(LogError::Unreadable(_)) => Ok(None),
                other => other,
            }
        };
        let envelopes: Vec<_> =
            futures::stream::iter(found).map(read).buffered(8).try_collect().await?;
        let mut envelopes: Vec<_> = envelopes.into_iter().flatten().collect();
        // A store's own times may be in whole seconds.
        envelopes
            .sort_by(|a, b| b["last_updated_time"].as_str().cmp(&a["last_updated_time"].as_str()));
        Ok(envelopes)
    }

    /// `may_post` is given the roles that the event is for; for an unknown event, none.
    pub async fn post(
        self: &Arc<Self>,
        id: &WorkflowId,
        name: &str,
        body: Value,
        by: String,
        may_post: impl Fn(&Start, &[String]) -> Result<(), RunError>,
    ) -> Result<&'static str, RunError> {
        let log = self.open(id);
        let post = |record: &Record| {
            let mut machine = record.machine.clone().ok_or_else(no_such_workflow)?;
            // As the event will find it: a deadline may have passed that no driver has seen yet.
            machine.step(Event::Ticked { until: Utc::now() }, machine.now);
            let to = addressee(&machine, name, &body, |roles| may_post(&machine.start, roles))?;
            if body.get("timed_out").is_some() {
                return Err(Code::InvalidInput.because(
                    "an event may not have the key \"timed_out\": only a deadline sets it",
                ));
            }
            Ok::<_, RunError>((
                vec![Event::EventReceived { to, body: body.clone(), by: by.clone() }],
                (),
            ))
        };
        let posted = log.try_update(post).await;
        // A repeat may be the retry of a post whose nudge was lost.
        if posted.as_ref().err().is_none_or(|error| error.code == Code::AlreadyDecided) {
            self.nudge(id, Nudge::Wake).await?;
        }
        posted?;
        log.cached().await.machine.as_ref().map(runtime_status).ok_or_else(no_such_workflow)
    }

    /// Tasks that are running are not interrupted, and nothing is undone.
    pub async fn stop(
        self: &Arc<Self>,
        id: &WorkflowId,
        how: Ending,
        reason: &str,
        is_visible: impl Fn(&Start) -> bool,
    ) -> Result<Value, RunError> {
        let log = self.open(id);
        let stop = |record: &Record| {
            let machine = record
                .machine
                .as_ref()
                .filter(|machine| is_visible(&machine.start))
                .ok_or_else(no_such_workflow)?;
            check_running(machine)?;
            let reason = reason[..reason.floor_char_boundary(2000)].to_owned();
            Ok::<_, RunError>((
                vec![if how == Ending::Cancel {
                    Event::Canceled { reason }
                } else {
                    Event::Terminated { reason }
                }],
                (),
            ))
        };
        let stopped = log.try_update(stop).await;
        // A repeat may be the retry of a stop that was stored and got no further.
        if stopped.as_ref().err().is_none_or(|error| error.code == Code::NotRunning) {
            let nudged = self.nudge(id, Nudge::Wake).await;
            self.wind_up(&log).await.and(nudged)?;
        }
        stopped?;
        log.cached().await.machine.as_ref().map(envelope).ok_or_else(no_such_workflow)
    }

    /// Has every unfinished workflow looked at by its driver, and counts them.
    pub async fn revive(self: &Arc<Self>) -> Result<usize, RunError> {
        let sessions = &self.runtime.sessions;
        let mut revived = 0;
        for agent in &self.runtime.app.agents {
            let markers = if agent.uses_workflows() {
                self.find(&sessions.paths.active_workflows(), &agent.slug).await?
            } else {
                Vec::new()
            };
            for (id, marked_at) in markers {
                let has_begun = match self.open(&id).current().await {
                    Ok(record) => record.machine.is_some(),
                    Err(error @ LogError::Unreadable(_)) => {
                        tracing::error!(workflow = %id, "a workflow cannot go on: {error}");
                        continue;
                    }
                    Err(error) => return Err(error.into()),
                };
                if has_begun {
                    self.release_parked(&id).await?;
                    self.nudge(&id, Nudge::Wake).await?;
                    revived += 1;
                } else if marked_at + LONGEST_START < Utc::now() {
                    sessions.store.delete(&id.active_marker(&sessions.paths), None).await?;
                }
            }
        }
        Ok(revived)
    }

    /// It is ended first, so that it begins nothing more, not even an undo. Its agents' runs and
    /// private sessions go next, since only its log can name them.
    pub(super) async fn erase_one(self: &Arc<Self>, id: &WorkflowId) -> Result<(), RunError> {
        let (log, sessions) = (self.open(id), &self.runtime.sessions);
        let end = |record: &Record, _| {
            let is_running = record.machine.as_ref().is_some_and(|machine| !machine.is_over());
            (is_running.then(|| vec![Event::Terminated { reason: "erased".into() }]), ())
        };
        loop {
            match log.update(end).await {
                Ok(()) | Err(LogError::Unreadable(_)) => {}
                Err(error) => return Err(error.into()),
            }
            let (seen, private) = match log.current().await {
                Ok(record) => (
                    Some(record.events),
                    record.machine.iter().flat_map(super::agent_task::private_sessions).collect(),
                ),
                Err(LogError::Unreadable(_)) => (None, Vec::new()),
                Err(error) => return Err(error.into()),
            };
            for name in private {
                Box::pin(self.runtime.erase(&name)).await?;
            }
            self.cancel_agents(&log).await?;
            if log.delete(seen).await? {
                sessions.store.delete(&id.active_marker(&sessions.paths), None).await?;
                return self.nudge(id, Nudge::Wake).await;
            }
        }
    }

    /// The workflows that have a name under `folder/within`, each with when that was last written.
    pub(super) async fn find(
        &self,
        folder: &str,
        within: &str,
    ) -> Result<Vec<(WorkflowId, DateTime<Utc>)>, RunError> {
        let entries =
            self.runtime.sessions.store.list_all(&format!("{folder}/{within}")).await?.into_iter();
        Ok(entries
            .filter_map(|entry| {
                Some((WorkflowId::at(&format!("{within}/{}", entry.name))?, entry.modified))
            })
            .collect())
    }
}
