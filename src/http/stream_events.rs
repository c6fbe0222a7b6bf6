//! A run as server-sent events. A live stream and a replay derive theirs from the same log.

use std::io::Write;

use axum::response::Response;
use serde::Serialize;
use serde_json::{Value, json};

use super::reply;
use super::sse::{HEADERS, write_data};
use crate::model::Fragment;
use crate::run::{RunError, Spoken};
use crate::session::{Ending, EventId, HANDOFF_PREFIX, Part, Run, RunState, SessionId, Step};

/// The stream events of what `run` has stored after the event `after`, in order. Of its next
/// step's text, the first `streamed` bytes have been sent already; that step resets the count.
pub(super) fn stored(
    session: &SessionId,
    run: &Run,
    after: EventId,
    streamed: &mut usize,
) -> Vec<(EventId, Value)> {
    let mut events = Vec::new();
    if run.first_event > after {
        events.push((
            run.first_event,
            json!({"type": "session", "session_id": session, "run_id": run.id}),
        ));
    }
    for (step, round) in run.shown_steps() {
        if let Some((id, kind)) = telling(run, step, round).filter(|(id, _)| *id > after) {
            let unsent = step.text.get(std::mem::take(streamed)..).filter(|text| !text.is_empty());
            events.extend(
                unsent.map(|text| (id, reply::by(step, json!({"type": kind, "content": text})))),
            );
        }
        for call in &step.calls {
            // A call that was never run starts and ends with its result.
            let started = call.started.or(call.finished.as_ref().map(|(id, _)| *id));
            events.extend(
                started
                    .filter(|id| *id > after)
                    .map(|id| (id, reply::by(step, reply::tool_start(call)))),
            );
            if let Some((id, result)) = call.finished.as_ref().filter(|(id, _)| *id > after) {
                let (call_id, name) = (&call.asked.id, &call.asked.name);
                let (text, success) = (&result.text, result.succeeded());
                let end = json!({"type": "tool_end", "tool_call_id": call_id, "tool_name": name,
                    "result": text, "success": success, "duration_ms": call.duration_ms});
                events.push((*id, reply::by(step, end)));
            }
        }
    }
    for (id, mut approval) in reply::approvals(run).filter(|(id, _)| *id > after) {
        approval["type"] = "approval_request".into();
        events.push((id, approval));
    }
    if run.is_at_rest() && run.state_event > after {
        events.push((run.state_event, last(run)));
    }
    events.sort_by_key(|(id, _)| *id);
    events
}

/// With which event a step's text is told, and as what. Only the answer is `delta`, and only once.
fn telling(run: &Run, step: &Step, round: Option<usize>) -> Option<(EventId, &'static str)> {
    let is_handing_over = step.agent.is_some()
        && step.calls.iter().any(|call| call.asked.name.starts_with(HANDOFF_PREFIX));
    let was_told = || {
        run.speeches
            .iter()
            .zip(run.said())
            .any(|(speech, (_, text))| speech.part == Part::Answer && !text.is_empty())
    };
    match round.map(|round| (run.speeches[round].part, run.speeches.get(round + 1))) {
        Some((Part::Aside, _)) => Some((step.event, "intermediate")),
        Some((Part::Candidate, next)) => next.map(|next| (next.event, "intermediate")),
        None if is_handing_over => Some((step.event, "intermediate")),
        None if was_told() => None,
        Some((Part::Answer, _)) | None => Some((step.event, "delta")),
    }
}

fn last(run: &Run) -> Value {
    match &run.state {
        RunState::Ended(Ending::Failed { code, error }) => {
            json!({"type": "error", "content": error, "code": code, "run_id": run.id})
        }
        _ => {
            let mut done = json!({"type": "done", "run_id": run.id, "status": run.status(),
                "usage": run.usage().to_json()});
            if run.closed_session {
                done["session_closed"] = true.into();
            }
            done
        }
    }
}

/// Of events that share an id only the last carries it, so that a reconnection misses neither.
pub(super) fn write_stored(out: &mut Vec<u8>, events: &[(EventId, Value)]) {
    for (at, (id, event)) in events.iter().enumerate() {
        if events.get(at + 1).is_none_or(|(next, _)| next != id) {
            _ = writeln!(out, "id: {id}");
        }
        write_data(out, event);
    }
}

pub(super) fn write_spoken(out: &mut Vec<u8>, Spoken { fragment, agent, is_answer }: Spoken) {
    #[derive(Serialize)]
    struct Text<'a> {
        r#type: &'a str,
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        agent: Option<&'a str>,
    }
    let (r#type, content) = match fragment {
        Fragment::Answer(content) if is_answer => ("delta", content),
        Fragment::Answer(content) | Fragment::Reasoning(content) => ("intermediate", content),
    };
    write_data(out, &Text { r#type, content, agent });
}

/// For an error that the log does not hold.
pub(super) fn write_error(out: &mut Vec<u8>, session: Option<&SessionId>, error: &RunError) {
    if let Some(session) = session {
        write_data(out, &json!({"type": "session", "session_id": session}));
    }
    write_data(out, &json!({"type": "error", "content": error.text, "code": error.code}));
}

/// A refused stream has its error's status, and still a body that an SSE client can read.
pub(super) fn refusal(session: Option<&SessionId>, error: &RunError) -> Response {
    let mut body = Vec::new();
    write_error(&mut body, session, error);
    error.respond((HEADERS, body))
}
