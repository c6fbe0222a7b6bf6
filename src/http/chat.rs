//! `chat`, `chatstream` and `history`.

use axum::Json;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use serde_json::{Value, json};

use super::feed::Feed;
use super::incoming::{Incoming, session_header};
use super::reply::{chat_reply, time};
use crate::run::{Code, RunError, Turn};
use crate::session::Session;

const HISTORY_MESSAGES: usize = 200;

pub(super) async fn chat(incoming: &Incoming<'_>) -> Result<Response, RunError> {
    incoming
        .answer(turn(incoming)?, |session, run| Json(chat_reply(session, run)).into_response())
        .await
}

pub(super) async fn stream(incoming: &Incoming<'_>) -> Result<Response, RunError> {
    let turn = turn(incoming)?;
    let feed = Feed::new(turn.session.id.clone());
    let outcome = incoming.runtime.run(Turn { observer: Some(feed.observer()), ..turn });
    feed.respond(outcome.boxed()).await
}

fn turn(incoming: &Incoming) -> Result<Turn, RunError> {
    let body = incoming.json_object()?;
    let prompt =
        body.get("prompt").and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty());
    let prompt = prompt.ok_or_else(|| {
        Code::InvalidInput.because("the body needs a \"prompt\": a string that is not blank")
    })?;
    incoming.turn(prompt.to_owned())
}

pub(super) async fn history(incoming: &Incoming<'_>) -> Result<Response, RunError> {
    let Some(id) = session_header(&incoming.parts.headers)? else {
        return Ok(Json(messages(&Session::default())).into_response());
    };
    let log = incoming.runtime.sessions.open(&incoming.session(id));
    Ok(Json(messages(&*log.current().await?)).into_response())
}

fn messages(session: &Session) -> Value {
    let all = session.runs.iter().filter(|run| run.is_in_conversation()).flat_map(|run| {
        let answers =
            run.main.steps.iter().map(move |step| ("assistant", &step.text, step.created_at, run));
        std::iter::once(("user", &run.request.prompt, run.created_at, run)).chain(answers)
    });
    let mut newest_first = all.rev().filter(|(_, text, ..)| !text.is_empty());
    let mut messages: Vec<_> = (newest_first.by_ref().take(HISTORY_MESSAGES))
        .map(|(role, text, at, run)| json!({"role": role, "text": text, "run_id": run.id, "created_at": time(at), "metadata": {}}))
        .collect();
    messages.reverse();
    json!({"messages": messages, "truncated": newest_first.next().is_some()})
}
