//! How runs and sessions end: by themselves, by a cancel, or by their host's silence.

use std::sync::LazyLock;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::Runtime;
use super::admission::{close_left, closed, is_left, no_such_run, no_such_session};
use super::error::{Code, RunError};
use crate::app::{Agent, END_TOOL, SessionPolicy};
use crate::session::{Ending, Event, Log, Run, Session, ToolResult};
use crate::tools::{Tool, ToolContext, ToolSpec, succeeded};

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
        const DESCRIPTION: &str = "Closes this conversation for good, once the user is done. \
                                   Your next message is its last.";
        static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| ToolSpec {
            name: END_TOOL.into(),
            description: DESCRIPTION.into(),
            parameters: json!({"type": "object", "properties": {}}),
            idempotent: true,
            ..ToolSpec::default()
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
}
