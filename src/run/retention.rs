//! Erases a session with what it left outside its log: on request, or once it outlives its `ttl`.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::Runtime;
use super::error::RunError;
use crate::session::{LogError, Run, RunState, Session, SessionName};
use crate::tools::Toolbox;

impl Runtime {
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
        let due = match log.current().await {
            Ok(session) => is_due(&session).then_some(session),
            // A damaged log can still be erased, though it leads to nothing else.
            Err(LogError::Unreadable(_)) => None,
            Err(error) => return Err(error.into()),
        };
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
