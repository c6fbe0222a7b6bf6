//! Carries a run's progress to one SSE response, without ever making the run wait for its reader.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures::future::{BoxFuture, Fuse};
use futures::{FutureExt, Stream};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::stream_events::{stored, write_error, write_spoken, write_stored};
use crate::model::Fragment;
use crate::run::{Finished, Observer, Progress, RunError};
use crate::session::{EventId, SessionId};

/// Well within the idle limits of the Functions host and of Azure's load balancers.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub(super) const COMMENT: &[u8] = b": keep-alive\n\n";
/// A reader this far behind gets the rest of the step's text in one piece, once it is stored.
const MAX_BACKLOG_BYTES: usize = 256 * 1024;

const HEADERS: [(axum::http::HeaderName, &str); 2] =
    [(CONTENT_TYPE, "text/event-stream; charset=utf-8"), (CACHE_CONTROL, "no-cache, no-transform")];

pub(super) struct Feed {
    /// The session that the caller named.
    named: Option<SessionId>,
    backlog: Mutex<Backlog>,
    grew: Notify,
}

#[derive(Default)]
struct Backlog {
    bytes: Vec<u8>,
    /// The last stored event that `bytes` has been given.
    sent: EventId,
    /// How much of the present step's text has been sent, and whether some after it was not.
    streamed: usize,
    has_gap: bool,
    has_ended: bool,
}

type Outcome = Fuse<BoxFuture<'static, Result<Finished, RunError>>>;

impl Feed {
    pub fn new(named: Option<SessionId>) -> Arc<Self> {
        Arc::new(Self { named, backlog: Mutex::default(), grew: Notify::new() })
    }

    /// Holds the feed weakly: once the caller has hung up, nothing is kept for it.
    pub fn observer(self: &Arc<Self>) -> Observer {
        let feed = Arc::downgrade(self);
        Arc::new(move |progress| feed.upgrade().iter().for_each(|feed| feed.observe(&progress)))
    }

    fn observe(&self, progress: &Progress) {
        let backlog = &mut *self.backlog.lock();
        match *progress {
            Progress::Waiting if backlog.bytes.is_empty() => backlog.bytes.extend(COMMENT),
            Progress::Waiting => {}
            Progress::Spoken(_) if backlog.has_gap || backlog.bytes.len() > MAX_BACKLOG_BYTES => {
                backlog.has_gap = true
            }
            Progress::Spoken(spoken) => {
                if let Fragment::Answer(text) = spoken.fragment {
                    backlog.streamed += text.len();
                }
                write_spoken(&mut backlog.bytes, spoken);
            }
            Progress::Stored(session, run)
                if run.last_event > backlog.sent && !backlog.has_ended =>
            {
                write_stored(
                    &mut backlog.bytes,
                    &stored(session, run, backlog.sent, backlog.streamed),
                );
                if run.shown_steps().last().is_some_and(|(step, _)| step.event > backlog.sent) {
                    (backlog.streamed, backlog.has_gap) = (0, false);
                }
                (backlog.sent, backlog.has_ended) = (run.last_event, run.is_at_rest());
            }
            Progress::Stored(..) => {}
        }
        self.grew.notify_one();
    }

    /// An error that comes before the run has begun or had to wait keeps its own status.
    pub async fn respond(
        self: Arc<Self>,
        outcome: BoxFuture<'static, Result<Finished, RunError>>,
    ) -> Result<Response, RunError> {
        let mut outcome = outcome.fuse();
        tokio::select! {
            biased;
            () = self.grew.notified() => {}
            result = &mut outcome => match result {
                Err(error) if self.backlog.lock().bytes.is_empty() => return Err(error),
                result => self.end(result),
            }
        }
        let chunks = futures::stream::unfold((self, outcome), async |(feed, mut outcome)| {
            Some((feed.next_chunk(&mut outcome).await?, (feed, outcome)))
        });
        Ok(event_stream(chunks))
    }

    /// All that is waiting goes out in one write, and nothing is held back to wait for more.
    async fn next_chunk(&self, outcome: &mut Outcome) -> Option<Bytes> {
        loop {
            {
                let mut backlog = self.backlog.lock();
                if !backlog.bytes.is_empty() || backlog.has_ended {
                    return Some(Bytes::from(std::mem::take(&mut backlog.bytes)))
                        .filter(|bytes| !bytes.is_empty());
                }
            }
            tokio::select! {
                biased;
                () = self.grew.notified() => {}
                result = &mut *outcome => self.end(result),
                () = tokio::time::sleep(KEEP_ALIVE) => return Some(Bytes::from_static(COMMENT)),
            }
        }
    }

    fn end(&self, result: Result<Finished, RunError>) {
        let backlog = &mut *self.backlog.lock();
        if let (Err(error), false) = (result, backlog.has_ended) {
            write_error(
                &mut backlog.bytes,
                self.named.as_ref().filter(|_| backlog.sent == 0),
                &error,
            );
        }
        backlog.has_ended = true;
    }
}

pub(super) fn event_stream(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    (HEADERS, Body::from_stream(futures::StreamExt::map(chunks, Ok::<_, Infallible>)))
        .into_response()
}

/// A refused stream has its error's status, and still a body that an SSE client can read.
pub(super) fn refusal(session: Option<&SessionId>, error: &RunError) -> Response {
    let mut body = Vec::new();
    write_error(&mut body, session, error);
    error.respond((HEADERS, body))
}
