//! Carries a run's progress to one SSE response, without ever making the run wait for its reader.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use axum::body::Bytes;
use axum::response::Response;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::sse::{COMMENT, KEEP_ALIVE, event_stream};
use super::stream_events::{stored, write_error, write_spoken, write_stored};
use super::watch::Watch;
use crate::model::Fragment;
use crate::run::{Progress, RunError, Runtime, Turn};
use crate::session::{EventId, SessionId, SessionName};

/// Nothing more is kept for a reader this far behind: it gets the rest from the log.
const MAX_BACKLOG_BYTES: usize = 256 * 1024;

#[derive(Default)]
struct Feed {
    backlog: Vec<u8>,
    /// The session and the run, once that is stored.
    run: Option<(SessionId, String)>,
    /// The last stored event that `backlog` has been given.
    sent: EventId,
    /// How much of the present step's text it has been given.
    streamed: usize,
    stage: Stage,
    reader: Option<Waker>,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Unbegun,
    Live,
    Behind,
    Ended,
    /// Before the run began or had to wait, so the error keeps its own status.
    Refused(RunError),
}

/// Runs the turn and streams it. `named` is the session that the caller named.
pub(super) async fn respond(
    runtime: &Arc<Runtime>,
    turn: Turn,
    named: Option<SessionId>,
) -> Result<Response, RunError> {
    let (agent, owner) = (turn.agent.slug.clone(), turn.owner.clone());
    let feed = Arc::new(Mutex::new(Feed::default()));
    // The run holds the feed weakly: once the caller has hung up, nothing is kept for it.
    let (observed, ended) = (Arc::downgrade(&feed), Arc::downgrade(&feed));
    let observer = move |progress: Progress| {
        observed.upgrade().iter().for_each(|feed| feed.lock().observe(&progress))
    };
    let outcome = runtime.run(Turn { observer: Some(Arc::new(observer)), ..turn });
    tokio::spawn(async move {
        let error = outcome.await.err();
        ended.upgrade().iter().for_each(|feed| feed.lock().end(error.clone(), named.as_ref()));
    });
    poll_fn(|context| feed.lock().poll_start(context)).await?;

    let (live, runtime) = (feed.clone(), runtime.clone());
    let mut quiet = Box::pin(sleep(KEEP_ALIVE));
    let live = stream::poll_fn(move |context| {
        let chunk = match live.lock().poll_chunk(context) {
            Poll::Ready(chunk) => chunk,
            Poll::Pending => {
                std::task::ready!(quiet.as_mut().poll(context));
                Some(Bytes::from_static(COMMENT))
            }
        };
        quiet.as_mut().reset(Instant::now() + KEEP_ALIVE);
        Poll::Ready(chunk)
    });
    let rest = futures::future::lazy(move |_| {
        let Feed { run, sent, streamed, stage, .. } = std::mem::take(&mut *feed.lock());
        stream::iter(run.filter(|_| stage == Stage::Behind).map(|(id, run)| {
            let log = runtime.sessions.open(&SessionName { agent, owner, id });
            Watch::rest_of_run(runtime, log, run, sent, streamed).chunks().boxed()
        }))
    });
    Ok(event_stream(live.chain(stream::once(rest).flatten().flatten())))
}

impl Feed {
    fn observe(&mut self, progress: &Progress) {
        match *progress {
            _ if matches!(self.stage, Stage::Behind | Stage::Ended) => return,
            _ if self.backlog.len() > MAX_BACKLOG_BYTES => return self.enter(Stage::Behind),
            Progress::Waiting if self.backlog.is_empty() => self.backlog.extend(COMMENT),
            Progress::Spoken(spoken) => {
                if let Fragment::Answer(text) = spoken.fragment {
                    self.streamed += text.len();
                }
                write_spoken(&mut self.backlog, spoken);
            }
            Progress::Stored(session, run) if run.last_event > self.sent => {
                self.run.get_or_insert_with(|| (session.clone(), run.id.clone()));
                let events = stored(session, run, self.sent, &mut self.streamed);
                write_stored(&mut self.backlog, &events);
                self.sent = run.last_event;
                if run.is_at_rest() {
                    return self.enter(Stage::Ended);
                }
            }
            Progress::Waiting | Progress::Stored(..) => return,
        }
        self.enter(Stage::Live);
    }

    fn end(&mut self, error: Option<RunError>, named: Option<&SessionId>) {
        match (&self.stage, error) {
            (Stage::Behind | Stage::Ended, _) => {}
            (Stage::Unbegun, Some(error)) => self.enter(Stage::Refused(error)),
            (_, Some(error)) => {
                write_error(&mut self.backlog, named.filter(|_| self.sent == 0), &error);
                self.enter(Stage::Ended);
            }
            // It was parked, and a decision moved it on before that could be told.
            (_, None) => self.enter(Stage::Behind),
        }
    }

    fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.reader.take().into_iter().for_each(Waker::wake);
    }

    fn poll_start(&mut self, context: &Context) -> Poll<Result<(), RunError>> {
        match &self.stage {
            Stage::Unbegun => self.wait(context),
            Stage::Refused(error) => Poll::Ready(Err(error.clone())),
            _ => Poll::Ready(Ok(())),
        }
    }

    /// All that is waiting goes out in one write, and nothing is held back to wait for more.
    fn poll_chunk(&mut self, context: &Context) -> Poll<Option<Bytes>> {
        match self.stage {
            _ if !self.backlog.is_empty() => {
                Poll::Ready(Some(std::mem::take(&mut self.backlog).into()))
            }
            Stage::Live => self.wait(context),
            _ => Poll::Ready(None),
        }
    }

    fn wait<T>(&mut self, context: &Context) -> Poll<T> {
        self.reader = Some(context.waker().clone());
        Poll::Pending
    }
}
