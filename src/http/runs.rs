//! A run apart from the request that began it: watch it, cancel it, or resume it, on any instance.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::feed::{COMMENT, KEEP_ALIVE, event_stream};
use super::incoming::{Incoming, header};
use super::reply::chat_reply;
use super::stream_events::{stored, write_error, write_stored};
use crate::run::{Choice, Code, Finished, RunError, Runtime, Turn, Want, no_such_run};
use crate::session::{EventId, Log, RunState};

/// How often the log is read for what another instance has written.
const POLL: Duration = Duration::from_millis(500);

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
        let run = id
            .map_or(session.active_run().or(session.runs.last()), |id| session.run(id))
            .ok_or_else(no_such_run)?;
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
    let session = log.cached().await;
    let awaited = session.runs.iter().rfind(|run| !run.has_ended()).map(|run| run.id.clone());
    let (runtime, generation) = (incoming.runtime.clone(), session.generation.clone());
    drop(session);
    let watch = Watch { runtime, log, generation, awaited, sent, is_over: false };
    Ok(event_stream(futures::stream::unfold(watch, async |mut watch| {
        Some((watch.next_chunk().await?, watch))
    })))
}

/// Follows a log until the runs that were unfinished at the start have come to rest.
struct Watch {
    runtime: Arc<Runtime>,
    log: Arc<Log>,
    generation: String,
    awaited: Option<String>,
    sent: EventId,
    is_over: bool,
}

impl Watch {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let (log, quiet_since) = (self.log.clone(), Instant::now());
        while !self.is_over {
            let changed = log.changed.notified();
            let mut bytes = self.news().await;
            if bytes.is_empty() && !self.is_over && timeout(POLL, changed).await.is_err() {
                // An erasure is news, however this process learns of it.
                let failure = self.runtime.refresh(&log).await.err();
                if let Some(error) = failure.filter(|error| error.code != Code::NotFound) {
                    write_error(&mut bytes, None, &error);
                    self.is_over = true;
                } else if quiet_since.elapsed() >= KEEP_ALIVE {
                    bytes.extend(COMMENT);
                }
            }
            if !bytes.is_empty() {
                return Some(bytes.into());
            }
        }
        None
    }

    async fn news(&mut self) -> Vec<u8> {
        let (session, mut bytes) = (self.log.cached().await, Vec::new());
        if session.generation != self.generation {
            write_error(&mut bytes, None, &Code::Interrupted.because("the session was erased"));
            self.is_over = true;
            return bytes;
        }
        let runs = session.runs.iter().filter(|run| run.last_event > self.sent);
        let mut events: Vec<_> =
            runs.flat_map(|run| stored(&self.log.name.id, run, self.sent, 0)).collect();
        events.sort_by_key(|(id, _)| *id);
        write_stored(&mut bytes, &events);
        self.sent = self.sent.max(session.last_event);
        let awaited = self.awaited.as_ref().and_then(|id| session.run(id));
        let is_parked = session.active_run().is_some_and(|run| run.state == RunState::Parked);
        self.is_over = is_parked || awaited.is_none_or(|run| run.has_ended());
        bytes
    }
}
