//! One log as this process knows it: read its tail, decide, append, and decide again
//! if another writer was first.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, Notify};

use super::format::{Fold, Replica};
use super::name::digest;
use super::run::EventId;
use super::state::Session;
use crate::store::{Store, StoreError, Version};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    #[error("{0}")]
    Unavailable(String),
    #[error("the log cannot be read: {0}")]
    Unreadable(String),
}

impl From<StoreError> for LogError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub struct Log<F: Fold = Session> {
    pub name: F::Name,
    /// New prompts wait here for the session in the order they came.
    pub line: Mutex<()>,
    /// Held by the one tool call in this process that may change the session's state.
    pub state_turn: Arc<Mutex<()>>,
    /// Rings when this process learns of a new event.
    pub changed: Notify,
    path: String,
    store: Arc<dyn Store>,
    copy: Mutex<Copy<F>>,
    /// The bytes that all cached logs hold, and this one's share.
    cached_bytes: Arc<AtomicU64>,
    share: AtomicU64,
}

#[derive(Default)]
struct Copy<F> {
    replica: Replica<F>,
    /// `None` while we know of no log.
    version: Option<Version>,
}

/// What a read of the tail showed.
struct Seen {
    silence: Duration,
    own_line: bool,
}

impl Log<Session> {
    /// Stands for this session among those of all apps, agents and owners, erased ones included.
    pub fn digest(&self, session: &Session) -> String {
        digest(&[&self.path, &session.generation])
    }
}

impl<F: Fold> Log<F> {
    pub(super) fn new(
        name: F::Name,
        path: String,
        store: Arc<dyn Store>,
        cached_bytes: Arc<AtomicU64>,
    ) -> Self {
        let (line, state_turn, changed, copy, share) = Default::default();
        Self { name, path, line, state_turn, changed, store, copy, cached_bytes, share }
    }

    /// The session as last seen, with no storage call. It is current for the holder of its claim.
    pub async fn cached(&self) -> MappedMutexGuard<'_, F> {
        MutexGuard::map(self.copy.lock().await, |copy| &mut copy.replica.state)
    }

    /// The session as the store has it now.
    pub async fn current(&self) -> Result<MappedMutexGuard<'_, F>, LogError> {
        let mut copy = self.copy.lock().await;
        self.read_tail(&mut copy, None).await?;
        Ok(MutexGuard::map(copy, |copy| &mut copy.replica.state))
    }

    /// Appends the events that `decide` returns, if it returns any, and gives its verdict.
    ///
    /// `decide` sees the session and for how long its log has been silent, and may be asked more
    /// than once. The verdict always rests on the log as it stood: an append proves the cached
    /// copy current, and a verdict without one is checked by a read. Dropping the future is safe,
    /// since the next append would then find the version changed.
    pub async fn update<T>(
        &self,
        mut decide: impl FnMut(&F, Duration) -> (Option<Vec<F::Event>>, T),
    ) -> Result<T, LogError> {
        let mut copy = self.copy.lock().await;
        let mut silence = None;
        loop {
            let (events, verdict) = decide(&copy.replica.state, silence.unwrap_or_default());
            let mut own_line = None;
            match events {
                None if silence.is_some() => return Ok(verdict),
                None => {}
                Some(events) => {
                    let pending = copy.replica.encode(events)?;
                    match self.write(&mut copy, pending.bytes.clone()).await {
                        Ok(version) => {
                            copy.version = Some(version);
                            let appended = copy.replica.appended(pending);
                            return self.settle(&mut copy, appended, true).map(|()| verdict);
                        }
                        Err(StoreError::Changed) => own_line = Some(pending.id().to_owned()),
                        Err(error) => return Err(error.into()),
                    }
                }
            }
            let seen = self.read_tail(&mut copy, own_line.as_deref()).await?;
            if seen.own_line {
                return Ok(verdict);
            }
            silence = Some(seen.silence);
        }
    }

    /// [`update`](Self::update) for a change that either writes or is refused.
    pub async fn try_update<T, E: From<LogError>>(
        &self,
        mut decide: impl FnMut(&F) -> Result<(Vec<F::Event>, T), E>,
    ) -> Result<T, E> {
        let decide = |session: &F, _| match decide(session) {
            Ok((events, verdict)) => (Some(events), Ok(verdict)),
            Err(refusal) => (None, Err(refusal)),
        };
        self.update(decide).await?
    }

    /// Deletes the log, unless it holds an event after `seen`.
    pub async fn delete(&self, seen: Option<EventId>) -> Result<bool, LogError> {
        let mut copy = self.copy.lock().await;
        let deleted = match (seen, &copy.version) {
            (Some(seen), _) if seen != copy.replica.extent.events => Err(StoreError::Changed),
            (Some(_), None) => Ok(()),
            (Some(_), Some(version)) => self.store.delete(&self.path, Some(version)).await,
            (None, _) => self.store.delete(&self.path, None).await,
        };
        if deleted == Err(StoreError::Changed) {
            return Ok(false);
        }
        *copy = Copy::default();
        self.settle(&mut copy, deleted.map(|()| true).map_err(Into::into), true)
    }

    async fn write(&self, copy: &mut Copy<F>, bytes: bytes::Bytes) -> Result<Version, StoreError> {
        let version = match &mut copy.version {
            Some(version) => version,
            // The decision was made for an empty session, so no running writer comes here.
            unknown => unknown.insert(self.store.create(&self.path).await?),
        };
        self.store.append(&self.path, version, bytes).await
    }

    async fn read_tail(
        &self,
        copy: &mut Copy<F>,
        own_line: Option<&str>,
    ) -> Result<Seen, LogError> {
        let before = copy.replica.extent.events;
        let tail = loop {
            match self.store.read(&self.path, copy.replica.read_from()).await {
                Ok(Some(tail)) if copy.replica.continues_in(&tail.bytes) => break Some(tail),
                Ok(None) => break None,
                // Erased and begun anew, or written to in the middle of a long read.
                Ok(Some(_)) | Err(StoreError::Changed) => *copy = Copy::default(),
                Err(error) => return Err(error.into()),
            }
        };
        let seen = match tail {
            Some(tail) => {
                copy.version = Some(tail.version);
                let folded = copy.replica.fold(&tail.bytes, own_line);
                folded.map(|own_line| Seen { silence: tail.silence, own_line })
            }
            None => {
                *copy = Copy::default();
                Ok(Seen { silence: Duration::ZERO, own_line: false })
            }
        };
        let has_news = copy.replica.extent.events != before;
        self.settle(copy, seen, has_news)
    }

    /// Ends a change to the cached copy. One that failed halfway leaves nothing to build on.
    fn settle<T>(
        &self,
        copy: &mut Copy<F>,
        change: Result<T, LogError>,
        has_news: bool,
    ) -> Result<T, LogError> {
        if change.is_err() {
            *copy = Copy::default();
        }
        self.weigh(copy.replica.extent.bytes);
        if has_news {
            self.changed.notify_waiters();
        }
        change
    }

    fn weigh(&self, bytes: u64) {
        self.cached_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.cached_bytes.fetch_sub(self.share.swap(bytes, Ordering::Relaxed), Ordering::Relaxed);
    }
}

impl<F: Fold> Drop for Log<F> {
    fn drop(&mut self) {
        self.weigh(0);
    }
}
