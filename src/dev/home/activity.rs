//! What the app has done lately: its runs, their steps, and its workflows.

use std::cmp::Reverse;

use serde_json::{Value, json};

use crate::functions::handler::Handler;
use crate::json::time;
use crate::run::{Code, RunError, Runtime, no_such_run};
use crate::session::{
    Call, CallRef, Ending, Listed, LogError, Run, RunState, SessionName, Step, ThreadName,
};

const MAX_RUNS: usize = 30;
const PREVIEW_CHARS: usize = 300;

pub(super) async fn recent(handler: &Handler) -> Result<Value, RunError> {
    let runtime = &handler.runtime;
    let mut runs = Vec::new();
    for Listed { name, .. } in latest_sessions(runtime).await? {
        let log = runtime.sessions.open(&name);
        match log.current().await {
            Ok(session) => {
                let latest = session.runs.iter().rev().take(MAX_RUNS);
                runs.extend(latest.map(|run| (run.created_at, summary(&name, run))));
            }
            // One damaged log must not hide the others.
            Err(LogError::Unreadable(_)) => {}
            Err(error) => return Err(error.into()),
        };
    }
    runs.sort_by_key(|(created_at, _)| Reverse(*created_at));
    let runs: Value = runs.into_iter().take(MAX_RUNS).map(|(_, run)| run).collect();

    let mut workflows = Vec::new();
    for agent in runtime.app.agents.iter().filter(|agent| agent.uses_workflows()) {
        for mut envelope in handler.workflows.list(&agent.slug, None).await? {
            envelope["agent"] = json!(agent.slug);
            workflows.push(envelope);
        }
    }
    Ok(json!({"runs": runs, "workflows": workflows}))
}

async fn latest_sessions(runtime: &Runtime) -> Result<Vec<Listed>, RunError> {
    let mut latest = Vec::new();
    for agent in &runtime.app.agents {
        let mut cursor: Option<String> = None;
        loop {
            let (page, next) =
                runtime.sessions.list(&agent.slug, None, cursor.as_deref(), 1000).await?;
            latest.extend(page);
            latest.sort_by_key(|listed: &Listed| Reverse(listed.modified));
            latest.truncate(MAX_RUNS);
            cursor = next;
            if cursor.is_none() {
                break;
            }
        }
    }
    Ok(latest)
}

fn summary(name: &SessionName, run: &Run) -> Value {
    json!({
        "agent": name.agent,
        "owner": name.owner,
        "session_id": name.id,
        "run_id": run.id,
        "created_at": time(run.created_at),
        "status": run.status(),
        "preview": run.request.prompt.chars().take(PREVIEW_CHARS).collect::<String>(),
        "usage": run.usage().to_json(),
        "last_event": run.last_event,
    })
}

pub(super) async fn timeline(
    runtime: &Runtime,
    agent: &str,
    owner: &str,
    session: &str,
    run: &str,
) -> Result<Value, RunError> {
    let invalid = |why: &str| Code::InvalidInput.because(why);
    let agent =
        runtime.app.agents.iter().find(|known| known.slug == agent).ok_or_else(no_such_run)?;
    let name = SessionName {
        agent: agent.slug.clone(),
        owner: owner.to_owned().try_into().map_err(invalid)?,
        id: session.to_owned().try_into().map_err(invalid)?,
    };
    let log = runtime.sessions.open(&name);
    let session = log.current().await?;
    let run = session.run(run).ok_or_else(no_such_run)?;

    let own_threads = run.threads().filter(|thread| !thread.name.is_delegate());
    let mut own: Vec<_> = own_threads.flat_map(|thread| steps(run, &thread.name)).collect();
    own.sort_by_key(|step| step["event"].as_u64());
    let mut timeline = json!({"prompt": run.request.prompt, "steps": own});
    if let RunState::Ended(Ending::Failed { error, .. }) = &run.state {
        timeline["error"] = json!(error);
    }
    Ok(timeline)
}

fn steps(run: &Run, thread: &ThreadName) -> Vec<Value> {
    let describe = |(position, step): (usize, &Step)| {
        let calls = step.calls.iter().enumerate().map(|(index, each)| {
            call(run, &CallRef { thread: thread.clone(), step: position, index }, each)
        });
        json!({
            "event": step.event,
            "agent": step.agent,
            "model": step.model,
            "finished_at": time(step.created_at),
            "text": step.text,
            "usage": step.usage.to_json(),
            "calls": calls.collect::<Value>(),
        })
    };
    run.steps(thread).iter().enumerate().map(describe).collect()
}

/// With the steps of the delegate that it ran, if any.
fn call(run: &Run, at: &CallRef, call: &Call) -> Value {
    let undecided = call.approval.as_ref().filter(|approval| approval.decision.is_none());
    json!({
        "tool_name": call.asked.name,
        "arguments": call.asked.arguments,
        "result": call.result().map(|result| &result.text),
        "success": call.result().map(|result| result.succeeded()),
        "started_at": call.started_at.map(time),
        "duration_ms": call.duration_ms,
        "approval_id": undecided.filter(|_| !run.has_ended()).map(|approval| &approval.id),
        "steps": steps(run, &at.delegate_thread()),
    })
}
