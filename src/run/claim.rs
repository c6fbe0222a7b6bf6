//! A run's hold on its session: the writes that only the holder may make, and the sign of life.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::audit::Audited;
use super::error::{Code, RunError};
use super::{Observer, Progress};
use crate::session::{CallRef, Event, Log, Outcome, Run, Session, StateChange, ToolResult};
use crate::tools::interrupted;

/// Also how soon a cancel from another instance is seen.
const HEARTBEAT: Duration = Duration::from_secs(4);

pub(super) struct Claim {
    pub log: Arc<Log>,
    pub run: String,
    pub holder: String,
    pub observer: Option<Observer>,
    /// Ends the run's tool calls. A takeover leaves them running, since their results still count.
    pub stop: CancellationToken,
    /// Model steps under way, which the log does not show yet.
    pub asking: AtomicUsize,
}

impl Claim {
    pub fn new(
        log: Arc<Log>,
        run: String,
        holder: String,
        observer: Option<Observer>,
    ) -> Arc<Self> {
        let (stop, asking) = Default::default();
        Arc::new(Self { log, run, holder, observer, stop, asking })
    }

    /// Looks at the run while it is still ours.
    pub async fn read<T>(&self, look: impl FnOnce(&Session, &Run) -> T) -> Result<T, RunError> {
        let session = self.log.cached().await;
        Ok(look(&session, self.held(&session)?))
    }

    pub async fn write(&self, events: Vec<Event>) -> Result<(), RunError> {
        self.write_if(|_, _| Some(events.clone())).await.map(drop)
    }

    /// Appends what `decide` returns while the run is ours, and says whether that was anything.
    pub async fn write_if(
        &self,
        mut decide: impl FnMut(&Session, &Run) -> Option<Vec<Event>>,
    ) -> Result<bool, RunError> {
        let decide = |session: &Session, _| match self.held(session).map(|run| decide(session, run))
        {
            Ok(events) => {
                let writes = events.is_some();
                (events, Ok(writes))
            }
            Err(lost) => (None, Err(lost)),
        };
        let written = self.log.update(decide).await??;
        self.report().await;
        Ok(written)
    }

    /// Stores a result, even once the claim is lost: it is the only record of what the tool did,
    /// and for the same reason worth a few more tries than other writes.
    pub async fn write_result(
        &self,
        at: &CallRef,
        result: ToolResult,
        change: Option<StateChange>,
    ) -> Result<(), RunError> {
        let unsaved = interrupted(
            "the session's state changed while the tool ran, so the tool's own change was not saved",
        );
        let decide = |session: &Session, _| {
            // A late result and a live call can begin from the same state; only one may change it.
            let (result, state) = match change.as_ref().map(|change| change.onto(&session.state)) {
                Some(None) => (&unsaved, None),
                state => (&result, state.flatten()),
            };
            let is_news = session.run(&self.run).and_then(|run| run.call(at)).is_some_and(|call| {
                call.result().is_none_or(|known| {
                    known.outcome == Outcome::Unknown && result.outcome != Outcome::Unknown
                })
            });
            let finished = || Event::ToolFinished {
                run: self.run.clone(),
                call: at.clone(),
                result: result.clone(),
            };
            let changed = state.map(|state| Event::StateChanged { state, task: None });
            (is_news.then(|| changed.into_iter().chain([finished()]).collect()), ())
        };
        let mut written = self.log.update(decide).await;
        for seconds in [0.2, 1.0, 3.0] {
            if written.is_err() {
                sleep(Duration::from_secs_f64(seconds)).await;
                written = self.log.update(decide).await;
            }
        }
        self.audit([at]).await;
        self.report().await;
        Ok(written?)
    }

    pub async fn audit(&self, calls: impl IntoIterator<Item = &CallRef>) {
        let session = self.log.cached().await;
        let Some(run) = session.run(&self.run) else { return };
        let (user, metadata) = (run.request.user.as_ref(), &run.metadata());
        for call in calls.into_iter().filter_map(|at| run.call(at)) {
            let outcome = call.result().map_or(Outcome::Unknown, |result| result.outcome);
            let (session, tool) = (&self.log.name, &call.asked.name);
            Audited { session, user, run: &run.id, tool, outcome, metadata }.log();
        }
    }

    pub async fn report(&self) {
        if let Some(observer) = &self.observer
            && let Some(run) = self.log.cached().await.run(&self.run)
        {
            observer(Progress::Stored(&self.log.name.id, run));
        }
    }

    /// Shows that the run is alive, until it is no longer ours.
    pub async fn keep_alive(&self) -> RunError {
        let mut next_beat = Instant::now() + HEARTBEAT;
        loop {
            let changed = self.log.changed.notified();
            if let Err(lost) = self.read(|_, _| ()).await {
                return lost;
            }
            tokio::select! {
                biased;
                () = sleep_until(next_beat) => {
                    // A beat that fails is no reason to stop: the next write decides that.
                    _ = self.write(Vec::new()).await;
                    next_beat = Instant::now() + HEARTBEAT;
                }
                () = changed => {}
            }
        }
    }

    fn held<'s>(&self, session: &'s Session) -> Result<&'s Run, RunError> {
        match session.run(&self.run) {
            Some(run) if run.is_held_by(&self.holder) => Ok(run),
            Some(_) => Err(Code::Interrupted.because("another instance took the session over")),
            None => Err(Code::Interrupted.because("the session was erased")),
        }
    }
}
