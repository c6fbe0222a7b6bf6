//! What runs need of workflows, which are built on runs and so lie above this module.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::Runtime;
use super::agent_loop::{Stop, Worker};
use super::error::{Code, RunError};
use crate::app::Agent;
use crate::session::metadata::Pairs;
use crate::session::{Ending, Reply, Run, Session, SessionName, User, WorkflowRef};
use crate::tools::Toolset;

/// The run that a workflow is started from, and on whose behalf it then acts.
#[derive(Clone, Debug)]
pub struct Origin {
    pub session: SessionName,
    pub session_digest: String,
    pub run: String,
    pub user: Option<User>,
    pub metadata: Pairs,
}

#[async_trait]
pub trait Orchestrator: Send + Sync {
    /// The tools with which the agent's model starts and follows workflows.
    async fn toolset(self: Arc<Self>, agent: &Agent, origin: Origin) -> Result<Toolset, RunError>;

    /// Starts the agent's written plan, once for each run, and says where to follow it.
    async fn start_plan(
        self: Arc<Self>,
        agent: &Agent,
        origin: Origin,
        input: Value,
    ) -> Result<Value, RunError>;

    /// One of the workflow's runs may wait no longer: it was decided on, cancelled or erased.
    async fn unpark(self: Arc<Self>, workflow: &WorkflowRef) -> Result<(), RunError>;

    async fn has_active(&self, agent: &str, session_digest: &str) -> Result<bool, RunError>;

    async fn erase(self: Arc<Self>, agent: &str, session_digest: &str) -> Result<(), RunError>;
}

impl Runtime {
    pub fn set_orchestrator(&self, orchestrator: &Arc<dyn Orchestrator>) {
        self.orchestrator.get_or_init(|| Arc::downgrade(orchestrator));
    }

    pub(super) fn orchestrator(&self) -> Result<Arc<dyn Orchestrator>, RunError> {
        let alive = self.orchestrator.get().and_then(std::sync::Weak::upgrade);
        alive.ok_or_else(|| Code::Setup.because("workflows cannot run here"))
    }

    /// For a run that was ended from outside. If this fails, the next sweep makes up for it.
    pub(super) async fn wake_workflow(&self, workflow: &WorkflowRef) {
        if let Ok(workflows) = self.orchestrator()
            && let Err(error) = workflows.unpark(workflow).await
        {
            tracing::warn!(workflow = workflow.id, "a workflow could not be woken: {error}");
        }
    }
}

impl Worker<'_> {
    /// A written plan's run only starts the workflow. Being a run gives it a session and an owner,
    /// and lets a repeated request or event find what the first one started.
    pub async fn start_plan(&self) -> Result<Stop, RunError> {
        self.runtime
            .tools
            .prepare(self.agent, true)
            .await
            .map_err(|why| Code::Setup.because(why))?;
        let input = |prompt: &str| serde_json::from_str(prompt).unwrap_or_else(|_| prompt.into());
        let (origin, input) = self
            .claim
            .read(|session, run| (self.origin(session, run), input(&run.request.prompt)))
            .await?;
        let started = self.runtime.orchestrator()?.start_plan(self.agent, origin, input).await?;
        self.write_reply(Reply { text: started.to_string(), ..Reply::default() }).await?;
        Ok(Stop::Finished(Ending::Completed))
    }

    /// A workflow's own agents, like delegates, start no workflows.
    pub async fn workflow_toolset(&self) -> Result<Toolset, RunError> {
        if self.agent.workflows.is_none() || !self.is_root() {
            return Ok(Toolset::default());
        }
        let origin = |session: &Session, run: &Run| {
            run.request.workflow.is_none().then(|| self.origin(session, run))
        };
        match self.claim.read(origin).await? {
            Some(origin) => self.runtime.orchestrator()?.toolset(self.agent, origin).await,
            None => Ok(Toolset::default()),
        }
    }

    pub fn origin(&self, session: &Session, run: &Run) -> Origin {
        let log = &self.claim.log;
        Origin {
            session: log.name.clone(),
            session_digest: log.digest(session),
            run: run.id.clone(),
            user: run.request.user.clone(),
            metadata: run.metadata(),
        }
    }
}
