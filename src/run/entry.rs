//! A turn's way into a session: which session, and the wait until it is free.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::admission::{Applicant, Verdict, Want, no_such_run};
use super::error::{Code, RunError};
use super::{Choice, Progress, Runtime, Turn};
use crate::app::OnBusy;
use crate::session::{Log, Run, SessionId, SessionName, random_id};
use crate::store::Version;

pub(super) enum Entry {
    /// The run with this id is ours to drive.
    Claimed(String),
    Settled(Box<Run>),
}

impl Runtime {
    pub(super) async fn enter(
        &self,
        turn: &Turn,
        holder: &str,
    ) -> Result<(Arc<Log>, Entry), RunError> {
        let mut closed = None;
        loop {
            let id = match &turn.session {
                Choice::Named(id) | Choice::Issued(id) => id.clone(),
                Choice::Open => Box::pin(self.open_session(turn, closed.as_ref())).await?,
            };
            let log = self.sessions.open(&SessionName {
                agent: turn.agent.slug.clone(),
                owner: turn.owner.clone(),
                id,
            });
            match self.admit(turn, &log, holder).await {
                Err(error) if error.code == Code::Closed && turn.session == Choice::Open => {
                    // In another session, a retry would run its tools a second time.
                    let key = turn.want.request().and_then(|request| request.key.as_ref());
                    let session = log.cached().await;
                    if key.is_some_and(|key| session.run_with_key(&key.id).is_some()) {
                        return Err(error);
                    }
                    closed = Some(log.name.id.clone())
                }
                entry => return Ok((log, entry?)),
            }
        }
    }

    /// The session that a user continues, or its successor if it is `closed`. A retry's key comes
    /// first: the session that it went to may have been closed by that very turn.
    async fn open_session(
        &self,
        turn: &Turn,
        closed: Option<&SessionId>,
    ) -> Result<SessionId, RunError> {
        let (paths, agent) = (&self.sessions.paths, &turn.agent.slug);
        let pointer = paths.open_session(agent, &turn.owner);
        let current = || self.agree_on(&pointer, closed, async || Ok(SessionId::random()));
        match turn.want.request().and_then(|request| request.key.as_ref()) {
            Some(key) => {
                self.agree_on(&paths.retry_key(agent, &turn.owner, &key.id), closed, current).await
            }
            None => current().await,
        }
    }

    /// The id in the document `name`, or one from `propose` if it has none that is of use.
    /// Those who ask at the same time all get the same.
    async fn agree_on<F>(
        &self,
        name: &str,
        closed: Option<&SessionId>,
        propose: impl Fn() -> F,
    ) -> Result<SessionId, RunError>
    where
        F: Future<Output = Result<SessionId, RunError>>,
    {
        let store = &self.sessions.store;
        loop {
            let (known, version): (Option<SessionId>, Option<Version>) =
                store.get(name).await?.unzip();
            if let Some(id) = known.filter(|id| Some(id) != closed) {
                return Ok(id);
            }
            let id = propose().await?;
            if store.put(name, version.as_ref(), &id).await? {
                return Ok(id);
            }
        }
    }

    async fn admit(&self, turn: &Turn, log: &Log, holder: &str) -> Result<Entry, RunError> {
        let policy = &turn.agent.sessions;
        let say_waiting = || turn.observer.iter().for_each(|observer| observer(Progress::Waiting));
        // A resumed run is what those in line are waiting for, so it must not stand behind them.
        let mut _place = None;
        if policy.on_busy == OnBusy::Wait && matches!(turn.want, Want::Prompt(_)) {
            _place = Some(match log.line.try_lock() {
                Ok(first) => first,
                Err(_) => {
                    say_waiting();
                    log.line.lock().await
                }
            });
        }
        let applicant = Applicant {
            want: &turn.want,
            policy,
            must_exist: policy.server_ids && matches!(turn.session, Choice::Named(_)),
            holder,
            new_run: &random_id(),
            is_alive: &|holder| self.is_alive(holder),
        };
        // A run is queued only once a message is on its way, so that no crash leaves one without.
        let mut announced = None;
        let mut pause = Duration::from_millis(10);
        loop {
            let changed = log.changed.notified();
            let decide = |session: &_, silence| match applicant.decide(session, silence) {
                (_, Ok(Verdict::Queued(run))) if announced.as_ref() != Some(&run) => {
                    (None, Ok(Verdict::Queued(run)))
                }
                decision => decision,
            };
            match log.update(decide).await?? {
                Verdict::Claimed(run) => return Ok(Entry::Claimed(run)),
                Verdict::Settled(run) => return Ok(Entry::Settled(run)),
                Verdict::Queued(run) if announced.as_ref() == Some(&run) => {
                    let run = log.cached().await.run(&run).cloned().ok_or_else(no_such_run)?;
                    return Ok(Entry::Settled(Box::new(run)));
                }
                Verdict::Queued(run) => {
                    Box::pin(self.announce(&log.name, &run)).await?;
                    announced = Some(run);
                }
                Verdict::Wait => {
                    say_waiting();
                    // Another instance's writes ring no bell here.
                    _ = timeout(pause, changed).await;
                    pause = (pause * 2).min(Duration::from_millis(500));
                }
            }
        }
    }
}
