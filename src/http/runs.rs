//! A run apart from the request that began it: watch it, cancel it, or resume it, on any instance.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::incoming::{Incoming, header};
use super::reply::chat_reply;
use super::sse::event_stream;
use super::watch::Watch;
use crate::run::{Choice, Code, Finished, RunError, Turn, Want, no_such_run};
use crate::session::Log;

pub(super) async fn show(
    incoming: &Incoming<'_>,
    log: &Log,
    id: &str,
) -> Result<Response, RunError> {
    incoming.runtime.refresh(log).await?;
    let session = log.cached().await;
    let run = session.run(id).ok_or_else(no_such_run)?;
    let mut reply = chat_reply(&log.name.id, run);
    reply["metadata"] = json!(run.request.metadata.run);
    Ok(Json(reply).into_response())
}

pub(super) async fn cancel(incoming: &Incoming<'_>, log: &Log) -> Result<Response, RunError> {
    let run = incoming.runtime.cancel(incoming.agent, log, None).await?;
    Ok(Json(chat_reply(&log.name.id, &run)).into_response())
}

/// Without an `id`, the session's active run or else its last.
pub(super) async fn resume(
    incoming: &Incoming<'_>,
    log: &Log,
    id: Option<&str>,
) -> Result<Response, RunError> {
    incoming.runtime.refresh(log).await?;
    let want = {
        let session = log.cached().await;
        let run = id.map_or(session.present_run(), |id| session.run(id)).ok_or_else(no_such_run)?;
        if run.is_at_rest() && !run.has_failed() {
            return Err(Code::NotRunning.because(format!(
                "only a failed run can be resumed, and this one is {}",
                run.status()
            )));
        }
        Want::Resume(run.id.clone())
    };
    let (agent, owner, session) =
        (incoming.agent.clone(), log.name.owner.clone(), Choice::Named(log.name.id.clone()));
    let Finished { session, run } =
        incoming.runtime.run(Turn { agent, owner, session, want, observer: None }).await?;
    Ok(Json(chat_reply(&session, &run)).into_response())
}

pub(super) async fn events(incoming: &Incoming<'_>, log: Arc<Log>) -> Result<Response, RunError> {
    let sent = header(&incoming.parts.headers, "last-event-id")?.map_or(Ok(0), str::parse);
    let sent =
        sent.map_err(|_| Code::InvalidInput.because("Last-Event-ID must be the id of an event"))?;
    incoming.runtime.refresh(&log).await?;
    Ok(event_stream(Watch::session(incoming.runtime.clone(), log, sent).await.chunks()))
}
