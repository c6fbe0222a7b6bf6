//! A run as callers see it.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::session::{Call, Ending, Run, RunState, SessionId, Usage};

pub fn chat_reply(session: &SessionId, run: &Run) -> Value {
    let steps = run.main.steps.iter().enumerate();
    let calls =
        steps.flat_map(|(turn, step)| step.calls.iter().map(move |call| tool_call(turn, call)));
    let mut reply = json!({
        "session_id": session,
        "run_id": run.id,
        "created_at": time(run.created_at),
        "status": status(run),
        "response": run.response(),
        "model": run.main.steps.last().map(|step| &step.model),
        "tool_calls": calls.collect::<Value>(),
        "usage": usage(run.usage()),
    });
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

pub(super) fn tool_start(call: &Call) -> Value {
    let asked = &call.asked;
    json!({"type": "tool_start", "tool_call_id": asked.id, "tool_name": asked.name, "arguments": asked.arguments})
}

/// Those that wait for a decision, each with the event that asked for it.
pub(super) fn approvals(run: &Run) -> impl Iterator<Item = (u64, Value)> {
    run.open_calls().into_iter().filter_map(|call| {
        let (approval, asked) = (call.undecided_approval()?, &call.asked);
        Some((approval.event, json!({"approval_id": approval.id, "tool_name": asked.name, "arguments": asked.arguments})))
    })
}

pub(super) fn status(run: &Run) -> &'static str {
    match &run.state {
        RunState::Queued => "queued",
        RunState::Running { .. } | RunState::Decided => "running",
        RunState::Parked => "waiting_approval",
        RunState::Ended(Ending::Completed) => "completed",
        RunState::Ended(Ending::LimitReached) => "limit_reached",
        RunState::Ended(Ending::Cancelled) => "cancelled",
        RunState::Ended(Ending::Failed { .. }) => "failed",
    }
}

pub(super) fn usage(usage: Usage) -> Value {
    json!({"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "total_tokens": usage.total_tokens()})
}

pub(super) fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, false)
}
