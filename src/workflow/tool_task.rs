//! A `tool` task or an undo: one call of a workflow tool, as the workflow's owner.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::time::{Instant, timeout};

use super::Workflows;
use super::binding::{is_permitted, tools_of};
use super::machine::Job;
use super::perform::is_still_open;
use super::record::{Outcome, Record, Start};
use crate::app::Agent;
use crate::run::{Audited, Code, RunError};
use crate::session::{self, Event, Log, Session, StateChange};
use crate::telemetry::Span;
use crate::tools::{FailureKind, TaskContext, TaskFailure, ToolContext, WorkflowTool};

/// To import again replaces the worker, and the calls of every other tool wait meanwhile.
const IMPORT_PAUSE: Duration = Duration::from_secs(30);

pub(super) fn no_longer_allowed(name: &str) -> TaskFailure {
    FailureKind::Authorization.because(
        "workflow_task_authorization",
        format!("the workflow's owner may not use {name}, or it is gone"),
    )
}

impl Workflows {
    /// `None` if the job was dropped before its turn came.
    pub(super) async fn run_tool(
        self: &Arc<Self>,
        workflow: &Log<Record>,
        start: &Start,
        job: &Job,
        name: &str,
        args: Map<String, Value>,
    ) -> Result<Option<Outcome>, RunError> {
        let result = match self.call_tool(workflow, start, job, name, args).await {
            Ok(Some(result)) => result,
            Ok(None) => return Ok(None),
            Err(error) => Err(self.fail_if_damaged(&start.session, error).await?),
        };
        let outcome =
            if result.is_ok() { session::Outcome::Succeeded } else { session::Outcome::Failed };
        let (session, user, metadata) = (&start.session, start.user.as_ref(), &start.metadata);
        Audited { session, user, run: &start.run, tool: name, outcome, metadata }.log();
        Ok(Some(result.map_or_else(Outcome::Failed, Outcome::Done)))
    }

    /// `None` only if it is certain that the agent has no such tool.
    async fn find_tool(
        &self,
        agent: &Agent,
        name: &str,
    ) -> Result<Option<Arc<WorkflowTool>>, RunError> {
        let toolbox = &self.runtime.tools;
        let look = async || {
            let tools = tools_of(toolbox, agent).await.map_err(|why| Code::Setup.because(why))?;
            Ok::<_, RunError>(tools.into_iter().find(|tool| tool.spec().name == name))
        };
        if let Some(tool) = look().await? {
            return Ok(Some(tool));
        }
        let mut imported_at = self.imported_at.lock().await;
        if !toolbox.python.is_complete()
            && imported_at.is_none_or(|at| at.elapsed() >= IMPORT_PAUSE)
        {
            toolbox.python.load_all().await;
            *imported_at = Some(Instant::now());
        }
        let tool = look().await?;
        // A failed import may pass, and to fail now would be for good, and fail each undo too.
        if tool.is_none() && !toolbox.python.is_complete() {
            return Err(
                Code::Setup.because(format!("{name} may be in a Python file that did not import"))
            );
        }
        Ok(tool)
    }

    async fn call_tool(
        &self,
        workflow: &Log<Record>,
        start: &Start,
        job: &Job,
        name: &str,
        args: Map<String, Value>,
    ) -> Result<Option<Result<Value, TaskFailure>>, RunError> {
        let Some(agent) = self.runtime.app.agent(&start.session.agent) else {
            return Ok(Some(Err(no_longer_allowed(name))));
        };
        let tool = self.find_tool(agent, name).await?;
        let Some(tool) = tool.filter(|tool| is_permitted(agent, start.user.as_ref(), tool.spec()))
        else {
            return Ok(Some(Err(no_longer_allowed(name))));
        };

        let key = job.key(&start.id, job.round);
        let log = self.runtime.sessions.open(&start.session);
        let (mut _turn, mut before) = (None, Map::new());
        if tool.spec().takes_context {
            // One at a time: of two calls that changed the same state, one would have to run again.
            _turn = Some(log.state_turn.lock().await);
            before = log.current().await?.state.clone();
            if !is_still_open(workflow, job).await? {
                return Ok(None);
            }
        }
        let Start { session, session_digest, run, user, metadata, .. } = start.clone();
        let origin = crate::run::Origin { session, session_digest, run, user, metadata };
        let context: ToolContext = self.runtime.tool_context(origin, key.clone(), before.clone());
        let task = TaskContext {
            workflow_id: start.id.clone(),
            task_id: start.plan.tasks[job.task].id.clone(),
            node_instance_id: job.name.clone(),
            max_attempts: job.policy.max_attempts(),
            idempotency_key: key.clone(),
        };
        let limit = job.policy.timeout.unwrap_or(agent.limits.tool_timeout);
        let late = |_| {
            Err(FailureKind::HandlerTransient.because(
                "workflow_task_timeout",
                format!("no result within {} s", limit.as_secs_f64()),
            ))
        };
        let mut span = Span::tool(name, None, &args);
        let call = span.around(tool.call(args, context.clone(), task));
        let result = timeout(limit, call).await.unwrap_or_else(late);
        span.settle(&result, |_| "tool_error".into());

        if let Some(change) =
            StateChange::between(before, context.state()).filter(|_| result.is_ok())
        {
            if let Some(why) = change.fault() {
                return Ok(Some(Err(TaskFailure::contract(why))));
            }
            // The state and the result are in two logs, so the key makes a second run's change void.
            let save = |session: &Session, _| {
                let is_due = log.digest(session) == start.session_digest
                    && !session.state_tasks.contains(&key)
                    && !session.is_full();
                match is_due.then(|| change.onto(&session.state)) {
                    Some(Some(state)) => {
                        (Some(vec![Event::StateChanged { state, task: Some(key.clone()) }]), Ok(()))
                    }
                    Some(None) => (
                        None,
                        Err(Code::Busy.because("another instance changed the same state meanwhile")),
                    ),
                    None => (None, Ok(())),
                }
            };
            log.update(save).await??;
        }
        Ok(Some(result))
    }
}
