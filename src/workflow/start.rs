//! Starts workflows, and is what the runs below see of them.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::binding::{bind, tools_of};
use super::id::{WorkflowId, of_session};
use super::machine::Machine;
use super::record::{Event, Record, Start};
use super::{Driver, Nudge, Workflows, model_tools};
use crate::app::Agent;
use crate::app::plan::Plan;
use crate::json::storable;
use crate::run::{Code, Orchestrator, Origin, RunError};
use crate::session::WorkflowRef;
use crate::tools::Toolset;

const MAX_START_BYTES: usize = 8 * 1024 * 1024;

impl Workflows {
    /// Starting the same id again only makes sure that it is being driven.
    pub(super) async fn start(
        self: &Arc<Self>,
        id: &WorkflowId,
        origin: Origin,
        plan: Plan,
        input: Value,
    ) -> Result<(), RunError> {
        if matches!(self.driver, Driver::Durable(_)) {
            self.runtime.queue()?;
        }
        let Origin { session, session_digest, run, user, metadata } = origin;
        let start = Box::new(Start {
            id: id.to_string(),
            session,
            session_digest,
            run,
            user,
            metadata,
            input,
            plan,
        });
        storable(&start, MAX_START_BYTES).map_err(|why| {
            Code::InvalidInput.because(format!("the workflow's plan or input {why}"))
        })?;
        // First, so that no crash leaves a workflow that nothing would find.
        self.runtime
            .sessions
            .store
            .put(&id.active_marker(&self.runtime.sessions.paths), None, ())
            .await?;
        let begin = |record: &Record, _| {
            (record.machine.is_none().then(|| vec![Event::Started { start: start.clone() }]), ())
        };
        self.open(id).update(begin).await?;
        self.nudge(id, Nudge::Wake).await
    }

    /// Those of one session that have not finished.
    pub(super) async fn active(
        &self,
        agent: &str,
        session_digest: &str,
    ) -> Result<Vec<WorkflowId>, RunError> {
        let found = self
            .find(
                &self.runtime.sessions.paths.active_workflows(),
                &of_session(agent, session_digest),
            )
            .await?;
        Ok(found.into_iter().map(|(id, _)| id).collect())
    }
}

#[async_trait]
impl Orchestrator for Workflows {
    async fn toolset(self: Arc<Self>, agent: &Agent, origin: Origin) -> Result<Toolset, RunError> {
        model_tools::toolset(self, agent, origin).await
    }

    async fn start_plan(
        self: Arc<Self>,
        agent: &Agent,
        origin: Origin,
        input: Value,
    ) -> Result<Value, RunError> {
        let written =
            agent.plan.as_ref().ok_or_else(|| Code::Setup.because("the agent has no plan"))?;
        let tools =
            tools_of(&self.runtime.tools, agent).await.map_err(|why| Code::Setup.because(why))?;
        let plan = bind(written.plan.clone(), agent, &tools).map_err(|flaws| {
            let causes: Vec<_> = flaws.into_iter().map(|flaw| flaw.message).collect();
            Code::Setup.because(format!("the agent's plan cannot run: {}", causes.join("; ")))
        })?;
        let id = WorkflowId::new(&agent.slug, &origin.session_digest, &origin.run);
        self.start(&id, origin, plan, input).await?;
        Ok(
            json!({"workflow_id": id.to_string(), "status_url": format!("{}/workflows/{id}", self.runtime.app.path_of(agent))}),
        )
    }

    async fn unpark(self: Arc<Self>, workflow: &WorkflowRef) -> Result<(), RunError> {
        let Some(id) = WorkflowId::parse(&workflow.agent, &workflow.id) else { return Ok(()) };
        if self.open(&id).current().await?.machine.as_ref().is_none_or(Machine::is_over) {
            return Ok(());
        }
        self.release_parked(&id).await?;
        self.nudge(&id, Nudge::Wake).await
    }

    async fn has_active(&self, agent: &str, session_digest: &str) -> Result<bool, RunError> {
        Ok(!self.active(agent, session_digest).await?.is_empty())
    }

    async fn erase(self: Arc<Self>, agent: &str, session_digest: &str) -> Result<(), RunError> {
        for (id, _) in self
            .find(&self.runtime.sessions.paths.workflows(), &of_session(agent, session_digest))
            .await?
        {
            self.erase_one(&id).await?;
        }
        Ok(())
    }
}
