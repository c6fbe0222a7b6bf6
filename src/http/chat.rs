//! `chat`, `chatstream` and `history`.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::feed;
use super::incoming::{Incoming, session_header};
use super::reply::chat_reply;
use crate::json::time;
use crate::run::{Code, RunError, Turn, no_such_session};
use crate::session::Session;

const HISTORY_MESSAGES: usize = 200;

pub(super) async fn chat(incoming: &Incoming<'_>) -> Result<Response, RunError> {
    incoming
        .answer(turn(incoming)?, |session, run| Json(chat_reply(session, run)).into_response())
        .await
}

pub(super) async fn stream(incoming: &Incoming<'_>) -> Result<Response, RunError> {
    feed::respond(incoming.runtime, turn(incoming)?, session_header(&incoming.parts.headers)?).await
}

fn turn(incoming: &Incoming) -> Result<Turn, RunError> {
    let body = incoming.json_object()?;
    let prompt =
        body.get("prompt").and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty());
    let prompt = prompt.ok_or_else(|| {
        Code::InvalidInput.because("the body needs a \"prompt\": a string that is not blank")
    })?;
    incoming.turn(prompt.to_owned(), body.get("metadata").unwrap_or_default())
}

pub(super) async fn history(incoming: &Incoming<'_>) -> Result<Response, RunError> {
    let (sessions, policy) = (&incoming.runtime.sessions, &incoming.agent.sessions);
    let named = session_header(&incoming.parts.headers)?;
    let id = match named.clone() {
        None if incoming.continues_open_session() => {
            let pointer = sessions.paths.open_session(&incoming.agent.slug, &incoming.caller.owner);
            sessions.store.get(&pointer).await?.map(|(id, _)| id)
        }
        id => id,
    };
    let Some(id) = id else { return Ok(Json(messages(&Session::default())).into_response()) };
    let log = sessions.open(&incoming.session(id));
    let session = log.current().await?;
    match named {
        Some(_) if policy.server_ids && !session.exists() => Err(no_such_session()),
        None if session.is_closed => Ok(Json(messages(&Session::default())).into_response()),
        _ => Ok(Json(messages(&session)).into_response()),
    }
}

fn messages(session: &Session) -> Value {
    let all = session.runs.iter().filter(|run| run.is_in_conversation()).flat_map(|run| {
        let answers =
            run.main.steps.iter().map(move |step| ("assistant", &step.text, step.created_at, run));
        std::iter::once(("user", &run.request.prompt, run.created_at, run)).chain(answers)
    });
    let mut newest_first = all.rev().filter(|(_, text, ..)| !text.is_empty());
    let mut messages: Vec<_> = (newest_first.by_ref().take(HISTORY_MESSAGES))
        .map(|(role, text, at, run)| {
            let metadata =
                if role == "user" { json!(run.request.metadata.message) } else { json!({}) };
            json!({"role": role, "text": text, "run_id": run.id, "created_at": time(at),
                "metadata": metadata})
        })
        .collect();
    messages.reverse();
    json!({"messages": messages, "truncated": newest_first.next().is_some()})
}
