//! Streams what a session's log stores, whichever instance writes it.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use futures::Stream;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::sse::{COMMENT, KEEP_ALIVE};
use super::stream_events::{stored, write_error, write_stored};
use crate::run::{Code, RunError, Runtime};
use crate::session::{EventId, Log, Run, RunState, Session};

/// How often the log is read for what another instance has written.
const POLL: Duration = Duration::from_millis(500);
/// Reads that may fail in a row before the stream does.
const RETRIES: u32 = 3;

pub(super) struct Watch {
    runtime: Arc<Runtime>,
    log: Arc<Log>,
    subject: Subject,
    sent: EventId,
    is_over: bool,
}

enum Subject {
    /// Every run, until those that were unfinished at the start have come to rest.
    Session { generation: String, awaited: Option<String> },
    /// One run, of whose next step `streamed` bytes have been sent.
    Run { id: String, streamed: usize },
}

impl Watch {
    /// The caller has just refreshed `log`.
    pub async fn session(runtime: Arc<Runtime>, log: Arc<Log>, sent: EventId) -> Self {
        let session = log.cached().await;
        let awaited = session.runs.iter().rfind(|run| !run.has_ended()).map(|run| run.id.clone());
        let subject = Subject::Session { generation: session.generation.clone(), awaited };
        drop(session);
        Self { runtime, log, subject, sent, is_over: false }
    }

    pub fn rest_of_run(
        runtime: Arc<Runtime>,
        log: Arc<Log>,
        id: String,
        sent: EventId,
        streamed: usize,
    ) -> Self {
        let subject = Subject::Run { id, streamed };
        Self { runtime, log, subject, sent, is_over: false }
    }

    pub fn chunks(self) -> impl Stream<Item = Bytes> {
        futures::stream::unfold(self, async |mut watch| Some((watch.next_chunk().await?, watch)))
    }

    async fn next_chunk(&mut self) -> Option<Bytes> {
        let mut bytes = Vec::new();
        if let Err(error) = self.await_news(&mut bytes).await {
            write_error(&mut bytes, None, &error);
            self.is_over = true;
        }
        (!bytes.is_empty()).then(|| bytes.into())
    }

    async fn await_news(&mut self, bytes: &mut Vec<u8>) -> Result<(), RunError> {
        let (log, quiet_since) = (self.log.clone(), Instant::now());
        let mut is_fresh = false;
        while !self.is_over {
            let changed = log.changed.notified();
            let news = self.news(&*log.cached().await)?;
            match &news {
                Some(events) => write_stored(bytes, events),
                // The cached copy is also dropped when a read or write of it fails.
                None if is_fresh => return Err(Code::Interrupted.because("the session was erased")),
                None => {}
            }
            if bytes.is_empty() && !self.is_over && quiet_since.elapsed() >= KEEP_ALIVE {
                bytes.extend(COMMENT);
            }
            if !bytes.is_empty() || self.is_over {
                break;
            }
            is_fresh = news.is_none() || timeout(POLL, changed).await.is_err();
            if is_fresh {
                self.refresh().await?;
            }
        }
        Ok(())
    }

    async fn refresh(&self) -> Result<(), RunError> {
        let mut retries = 0;
        loop {
            match self.runtime.refresh(&self.log).await {
                Err(error) if error.code == Code::NotFound => return Ok(()),
                Err(_) if retries < RETRIES => sleep(POLL).await,
                read => return read,
            }
            retries += 1;
        }
    }

    /// `None` if `session` does not hold the subject.
    fn news(&mut self, session: &Session) -> Result<Option<Vec<(EventId, Value)>>, RunError> {
        let (name, sent) = (&self.log.name.id, self.sent);
        let (events, is_over) = match &mut self.subject {
            Subject::Run { id, streamed } => {
                let Some(run) = session.run(id) else { return Ok(None) };
                // The text that was begun need not be the start of another attempt's.
                if *streamed > 0 && run.attempt_event > sent {
                    return Err(Code::Interrupted.because("the run was resumed; `events` has it"));
                }
                (stored(name, run, sent, streamed), run.is_at_rest())
            }
            Subject::Session { generation, .. } if *generation != session.generation => {
                return Ok(None);
            }
            Subject::Session { awaited, .. } => {
                let runs = session.runs.iter().filter(|run| run.last_event > sent);
                let mut events: Vec<_> =
                    runs.flat_map(|run| stored(name, run, sent, &mut 0)).collect();
                events.sort_by_key(|(id, _)| *id);
                let awaited = awaited.as_ref().and_then(|id| session.run(id));
                let is_parked =
                    session.active_run().is_some_and(|run| run.state == RunState::Parked);
                (events, is_parked || awaited.is_none_or(Run::has_ended))
            }
        };
        (self.sent, self.is_over) = (sent.max(session.last_event), is_over);
        Ok(Some(events))
    }
}
