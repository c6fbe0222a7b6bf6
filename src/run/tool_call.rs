//! One call of one tool: its context, its time limit, and its result on the way to the log.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::time::{timeout, timeout_at};

use super::agent_loop::Worker;
use super::error::{Code, RunError, timed_out};
use super::{Origin, Runtime};
use crate::session::{CallRef, Event, Run, Session, StateChange, ToolResult, digest};
use crate::telemetry::Span;
use crate::tools::{Tool, ToolContext, interrupted};

impl Worker<'_> {
    /// Runs on a task of its own, which stores the result even if the run has lost its claim by then.
    pub async fn run_tool(
        &self,
        at: CallRef,
        tool: Arc<dyn Tool>,
        arguments: Map<String, Value>,
    ) -> Result<(), RunError> {
        let (claim, deadline) = (self.claim.clone(), self.deadline);
        let mut turn = None;
        if tool.spec().takes_context {
            // Its start is written only now, so that a crash leaves no doubt about a call that waited.
            turn = Some(claim.log.state_turn.clone().lock_owned().await);
            let start = |_: &Session, run: &Run| {
                // Meanwhile a late result may have come, or other delegates used up the limit.
                let call = run.call(&at).filter(|call| call.finished.is_none())?;
                let started = run.calls().filter(|call| call.started.is_some()).count();
                (call.started.is_some() || started < self.root.limits.max_tool_calls)
                    .then(|| vec![Event::ToolStarted { run: run.id.clone(), call: at.clone() }])
            };
            if !claim.write_if(start).await? {
                return Ok(());
            }
        }
        let begin = |session: &Session, run: &Run| {
            let state = if turn.is_some() { session.state.clone() } else { Map::new() };
            let origin = self.origin(session, run);
            let key = digest(&[&origin.session_digest, &run.id, &at.to_string()]);
            let id = run.call(&at).map(|call| call.asked.id.as_str());
            let span = Span::tool(&tool.spec().name, id, &arguments);
            let mut context = self.runtime.tool_context(origin, key, state.clone());
            context.written_arguments = run.call(&at).map(|call| call.asked.arguments.clone());
            (context, state, span)
        };
        let (context, before, span) = claim.read(begin).await?;
        let state = context.state.clone();
        let max_bytes = self.agent.limits.max_tool_output_bytes;
        let limit = self.agent.limits.tool_timeout.min(self.root.limits.tool_timeout);

        let task = self.runtime.tasks.spawn(async move {
            let call = span.around(tool.call(arguments, context));
            let call = timeout_at(deadline, timeout(limit, call));
            // With no result the call stays open, and a retry of the run deals with it.
            let Some(Ok(result)) = claim.stop.run_until_cancelled(call).await else {
                claim.audit([&at]).await;
                return Err(timed_out());
            };
            let late = |_| {
                interrupted(format!("the tool gave no result within {} s", limit.as_secs_f64()))
            };
            let mut result = cut(result.unwrap_or_else(late), max_bytes);

            let after = std::mem::take(&mut *state.lock());
            let mut change = StateChange::between(before, after)
                .filter(|_| turn.is_some() && result.succeeded());
            if let Some(why) = change.as_ref().and_then(StateChange::fault) {
                (result, change) = (interrupted(why), None);
            }
            span.end_tool(&result);
            claim.write_result(&at, result, change).await
        });
        task.await.unwrap_or_else(|_| Err(Code::Internal.because("a tool call crashed")))
    }
}

impl Runtime {
    pub fn tool_context(
        &self,
        origin: Origin,
        idempotency_key: String,
        state: Map<String, Value>,
    ) -> ToolContext {
        let Origin { session, session_digest, run, user, metadata } = origin;
        let user = user.unwrap_or_default();
        ToolContext {
            user_id: user.id,
            tenant_id: user.tenant.unwrap_or_default(),
            roles: user.roles,
            session_id: session.id.to_string(),
            run_id: run,
            metadata,
            shared: self.shared.for_call(&session_digest, &idempotency_key),
            state: Arc::new(Mutex::new(state)),
            idempotency_key,
            session_digest,
            written_arguments: None,
        }
    }
}

pub(super) fn cut(mut result: ToolResult, limit: usize) -> ToolResult {
    let length = result.text.len();
    if length > limit {
        let kept = result.text.floor_char_boundary(limit);
        result.text = format!(
            "{}\n[truncated: only the first {kept} of {length} bytes are shown]",
            &result.text[..kept]
        );
    }
    result
}
