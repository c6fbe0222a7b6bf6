//! A run as callers see it.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::session::{Call, Decision, Ending, Run, RunState, Session, SessionId, Usage};

pub fn chat_reply(session: &SessionId, run: &Run) -> Value {
    let steps = run.main.steps.iter().enumerate();
    let calls =
        steps.flat_map(|(turn, step)| step.calls.iter().map(move |call| tool_call(turn, call)));
    let mut reply = json!({
        "session_id": session,
        "run_id": run.id,
        "created_at": time(run.created_at),
        "status": run.status(),
        "response": run.response(),
        "model": run.main.steps.last().map(|step| &step.model),
        "tool_calls": calls.collect::<Value>(),
        "usage": usage(run.usage()),
    });
    if run.closed_session {
        reply["session_closed"] = true.into();
    }
    let decisions: Vec<_> = run.calls().filter_map(decision).collect();
    if !decisions.is_empty() {
        reply["decisions"] = decisions.into();
    }
    match &run.state {
        RunState::Parked => {
            reply["approvals"] = approvals(run).map(|(_, approval)| approval).collect()
        }
        RunState::Ended(Ending::Failed { code, error }) => {
            (reply["error"], reply["code"]) = (json!(error), json!(code))
        }
        _ => {}
    }
    reply
}

fn tool_call(turn: usize, call: &Call) -> Value {
    let mut entry = tool_start(call);
    entry["turn_id"] = format!("response-{turn}").into();
    if let Some(result) = call.result() {
        (entry["result"], entry["success"]) = (json!(result.text), json!(result.succeeded()));
    }
    entry
}

fn decision(call: &Call) -> Option<Value> {
    let (id, Decision { approve, reason, by }) = (&call.approval.as_ref()?.id, call.decision()?);
    Some(
        json!({"approval_id": id, "tool_name": call.asked.name, "approve": approve, "reason": reason, "decided_by": by}),
    )
}

pub(super) fn summary(id: &SessionId, session: &Session) -> Value {
    json!({
        "session_id": id,
        "created_at": time(session.created_at),
        "updated_at": time(session.updated_at),
        "turns": session.turns(),
        "closed": session.is_closed,
        "last_run": session.active_run().or(session.runs.last()).map(|run| json!({"run_id": run.id, "status": run.status()})),
        "metadata": session.metadata,
        "usage": usage(session.usage()),
    })
}

pub(super) fn tool_start(call: &Call) -> Value {
    let asked = &call.asked;
    json!({"type": "tool_start", "tool_call_id": asked.id, "tool_name": asked.name, "arguments": asked.arguments})
}

/// Those that wait for a decision, each with the event that asked for it.
pub(super) fn approvals(run: &Run) -> impl Iterator<Item = (u64, Value)> {
    run.undecided_approvals().map(|(Call { asked, .. }, approval)| {
        let mut entry = json!({"approval_id": approval.id, "tool_name": asked.name, "arguments": asked.arguments});
        if !approval.roles.is_empty() {
            entry["roles"] = json!(approval.roles);
        }
        (approval.event, entry)
    })
}

pub(super) fn usage(usage: Usage) -> Value {
    json!({"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "total_tokens": usage.total_tokens()})
}

pub(super) fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, false)
}
