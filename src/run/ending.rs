//! How runs and sessions end: by themselves, by a cancel, by their host's silence, or with age.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde_json::{Map, Value, json};

use super::Runtime;
use super::admission::{close_left, closed, is_left, no_such_run, no_such_session};
use super::error::{Code, RunError};
use crate::app::{Agent, SessionPolicy};
use crate::session::{Ending, Event, Log, Run, RunState, Session, SessionName, ToolResult};
use crate::tools::{Tool, ToolContext, ToolSpec, Toolbox, succeeded};

const END_TOOL: &str = "end_conversation";

/// The events that end `run`, and close its session if that was the last turn.
pub(super) fn ending_events(
    policy: &SessionPolicy,
    session: &Session,
    run: &Run,
    ending: Ending,
) -> Vec<Event> {
    let was_last_allowed = policy.max_turns.is_some_and(|most| {
        session.turns() >= most
            && session.runs.iter().all(|other| other.has_ended() || other.id == run.id)
    });
    let mut calls = run.main.steps.iter().flat_map(|step| &step.calls);
    let was_ended = policy.end_tool
        && calls.any(|call| {
            call.asked.name == END_TOOL && call.result().is_some_and(ToolResult::succeeded)
        });
    let mut events = Vec::new();
    if (was_last_allowed || was_ended) && !matches!(ending, Ending::Failed { .. }) {
        events.push(Event::SessionClosed { run: run.id.clone() });
        let queued = session.runs.iter().filter(|other| !other.has_ended() && other.id != run.id);
        let refuse =
            |run: &Run| Event::RunEnded { run: run.id.clone(), ending: (&closed()).into() };
        events.extend(queued.map(refuse));
    }
    events.push(Event::RunEnded { run: run.id.clone(), ending });
    events
}

/// It does nothing itself: its call in the log closes the session when the run ends.
pub(super) struct EndConversation;

#[async_trait]
impl Tool for EndConversation {
    fn spec(&self) -> &ToolSpec {
        static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| {
            ToolSpec {
            name: END_TOOL.into(),
            description: "Closes this conversation for good, once the user is done. Your next message is its last.".into(),
            parameters: json!({"type": "object", "properties": {}}),
            idempotent: true,
            ..ToolSpec::default()
        }
        });
        &SPEC
    }

    async fn call(&self, _: Map<String, Value>, _: ToolContext) -> ToolResult {
        succeeded("The conversation closes after your next message.")
    }
}

impl Runtime {
    /// Ends the active run in the log. Its holder, wherever it is, finds that at its next write.
    /// With `only`, no other run is ended.
    pub async fn cancel(
        &self,
        agent: &Agent,
        log: &Log,
        only: Option<&str>,
    ) -> Result<Run, RunError> {
        let cancel = |session: &Session| {
            let idle = || {
                if session.exists() {
                    Code::NotRunning.because("the session has no active run")
                } else {
                    no_such_session()
                }
            };
            let run = session
                .active_run()
                .filter(|run| only.is_none_or(|id| id == run.id))
                .ok_or_else(idle)?;
            Ok::<_, RunError>((
                ending_events(&agent.sessions, session, run, Ending::Cancelled),
                run.id.clone(),
            ))
        };
        let run = log.try_update(cancel).await?;
        self.announce_next(log).await;
        let run = log.cached().await.run(&run).cloned().ok_or_else(no_such_run)?;
        if let Some(workflow) = &run.request.workflow {
            self.wake_workflow(workflow).await;
        }
        Ok(run)
    }

    /// Brings the cached log up to date. A run that its host has left is ended as failed, so that
    /// nobody watches it for ever; a background run is left to its message, which comes again.
    pub async fn refresh(&self, log: &Log) -> Result<(), RunError> {
        let close = |session: &Session, silence| {
            let silence = session.unheard_for(silence);
            let left = session.active_run().filter(|run| {
                !run.background && is_left(run, silence, &|holder| self.is_alive(holder))
            });
            (left.map(|run| vec![close_left(run)]), session.exists())
        };
        log.update(close).await?.then_some(()).ok_or_else(no_such_session)
    }

    /// False if there was no such session.
    pub async fn erase(&self, name: &SessionName) -> Result<bool, RunError> {
        self.erase_if(name, None).await
    }

    /// With a `ttl`, only if the session has been idle for that long, its workflows included.
    async fn erase_if(&self, name: &SessionName, ttl: Option<Duration>) -> Result<bool, RunError> {
        let is_due = |session: &Session| {
            let waits = |run: &Run| matches!(run.state, RunState::Parked | RunState::Queued);
            ttl.is_none_or(|ttl| {
                is_older(session.updated_at, ttl) && !session.runs.iter().any(waits)
            })
        };
        let log = self.sessions.open(name);
        let due = log.current().await.ok().filter(|session| is_due(session));
        let waiting =
            due.as_ref().and_then(|session| session.active_run()?.request.workflow.clone());
        let (digest, has_traces) =
            due.map(|session| (log.digest(&session), Toolbox::has_traces(&session))).unzip();
        let workflows = self.orchestrator().ok().zip(digest);
        if let Some((workflows, digest)) = &workflows {
            if ttl.is_some() && workflows.has_active(&name.agent, digest).await? {
                return Ok(false);
            }
            // Before the log, which is all that can find them; and after, for one that a run has just begun.
            workflows.clone().erase(&name.agent, digest).await?;
        }
        let erased = self.sessions.erase(name, is_due).await?;
        if let (Some(workflow), Some(_)) = (&waiting, &erased) {
            self.wake_workflow(workflow).await;
        }
        if let (Some(digest), Some(true)) = (&erased, has_traces) {
            self.tools.erase_traces(digest).await;
        }
        if let (Some((workflows, digest)), Some(_)) = (workflows, &erased) {
            workflows.erase(&name.agent, &digest).await?;
        }
        Ok(erased.is_some())
    }

    /// Erases the sessions that have outlived their agent's `sessions.ttl`, and counts them.
    pub async fn sweep(self: &Arc<Self>) -> Result<usize, RunError> {
        let mut erased = 0;
        for agent in &self.app.agents {
            let Some(ttl) = agent.sessions.ttl else { continue };
            let mut cursor = None;
            loop {
                let (listed, next) =
                    self.sessions.list(&agent.slug, None, cursor.as_deref(), 1000).await?;
                for session in listed.iter().filter(|session| is_older(session.modified, ttl)) {
                    erased += usize::from(self.erase_if(&session.name, Some(ttl)).await?);
                }
                cursor = next;
                if cursor.is_none() {
                    break;
                }
            }
        }
        Ok(erased)
    }
}

fn is_older(time: DateTime<Utc>, than: Duration) -> bool {
    (Utc::now() - time).to_std().is_ok_and(|age| age >= than)
}
