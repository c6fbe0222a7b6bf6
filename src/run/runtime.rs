//! Takes a turn from its arrival to its result: waits for the session, drives the loop, ends the run.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::agent_loop::{Stop, Worker};
use super::capacity::max_runs;
use super::claim::Claim;
use super::ending::ending_events;
use super::entry::Entry;
use super::error::{Code, RunError, timed_out};
use super::{Finished, Orchestrator, Progress, Turn};
use crate::app::{Agent, App};
use crate::model::Model;
use crate::session::{Ending, Run, RunState, Session, Sessions, ThreadName, Usage, random_id};
use crate::store::Queue;
use crate::telemetry::{Scope, Span};
use crate::tools::{SharedValues, Toolbox};

pub struct Runtime {
    pub app: Arc<App>,
    pub sessions: Sessions,
    pub model: Arc<dyn Model>,
    pub tools: Arc<Toolbox>,
    /// For background runs, or why there can be none.
    pub(super) queue: Result<Arc<dyn Queue>, String>,
    pub(super) shared: Arc<SharedValues>,
    pub(super) orchestrator: OnceLock<Weak<dyn Orchestrator>>,
    pub(super) tasks: TaskTracker,
    /// Begins the name of each of this process's claims.
    instance: String,
    claims_made: AtomicU64,
    live_holders: Mutex<HashSet<String>>,
    max_runs: usize,
    stopping: CancellationToken,
}

/// Keeps a holder's name among the living for as long as its turn lasts.
struct Holder {
    runtime: Arc<Runtime>,
    name: String,
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.runtime.live_holders.lock().remove(&self.name);
    }
}

impl Runtime {
    pub fn new(
        app: Arc<App>,
        sessions: Sessions,
        model: Arc<dyn Model>,
        tools: Arc<Toolbox>,
        queue: Result<Arc<dyn Queue>, String>,
    ) -> Arc<Self> {
        let max_runs = max_runs(&app.settings);
        Arc::new(Self {
            app,
            shared: SharedValues::new(sessions.store.clone(), sessions.paths.clone()),
            queue,
            orchestrator: OnceLock::new(),
            sessions,
            model,
            tools,
            tasks: TaskTracker::new(),
            instance: random_id()[..12].to_owned(),
            claims_made: AtomicU64::new(0),
            live_holders: Mutex::default(),
            max_runs,
            stopping: CancellationToken::new(),
        })
    }

    /// Starts the turn at once, on a task of its own: it goes on if its caller hangs up.
    pub fn run(
        self: &Arc<Self>,
        turn: Turn,
    ) -> impl Future<Output = Result<Finished, RunError>> + use<> {
        let admitted = self.can_run(&turn.agent).and_then(|()| self.new_holder());
        let task = admitted.map(|holder| {
            let taken = async move { holder.runtime.take_turn(&turn, &holder.name).await };
            self.tasks.spawn(Scope::current().around(taken))
        });
        async move { task?.await.unwrap_or_else(|_| Err(Code::Internal.because("the run crashed"))) }
    }

    /// Ends the runs in flight, so that their sessions are free at once for the next process.
    /// Their tool calls get a moment to finish, since a result spares the retry an unknown outcome.
    pub async fn stop(&self) {
        self.stopping.cancel();
        _ = timeout(Duration::from_secs(3), self.drain()).await;
    }

    /// Waits until no run is in flight.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Refuses, before anything is stored, what could only fail.
    pub(super) fn can_run(&self, agent: &Agent) -> Result<(), RunError> {
        // A plan asks no model itself.
        if agent.plan.is_some() {
            return Ok(());
        }
        Ok(self.model.resolve(agent.model.as_ref()).map(drop)?)
    }

    pub(super) fn is_alive(&self, holder: &str) -> Option<bool> {
        holder.starts_with(&self.instance).then(|| self.live_holders.lock().contains(holder))
    }

    fn new_holder(self: &Arc<Self>) -> Result<Holder, RunError> {
        let mut live = self.live_holders.lock();
        if live.len() >= self.max_runs {
            let full = Code::Overloaded
                .because("this instance has too many runs at once; try again shortly");
            return Err(RunError { retry_after: Some(Duration::from_secs(1)), ..full });
        }
        let name =
            format!("{}.{}", self.instance, self.claims_made.fetch_add(1, Ordering::Relaxed));
        live.insert(name.clone());
        Ok(Holder { runtime: self.clone(), name })
    }

    async fn take_turn(&self, turn: &Turn, holder: &str) -> Result<Finished, RunError> {
        let deadline = Instant::now() + turn.agent.timeout;
        let late =
            |_| Code::Timeout.because("the session did not come free within the agent's timeout");
        let (log, entry) = timeout_at(deadline, self.enter(turn, holder)).await.map_err(late)??;
        let session = log.name.id.clone();
        let claim = match entry {
            Entry::Claimed(run) => Claim::new(log, run, holder.to_owned(), turn.observer.clone()),
            Entry::Settled(run) => {
                turn.observer
                    .iter()
                    .for_each(|observer| observer(Progress::Stored(&session, &run)));
                return Ok(Finished { session, run: *run });
            }
        };
        claim.report().await;

        let agent = &*turn.agent;
        let thread = ThreadName::MAIN.clone();
        let workflow =
            claim.log.cached().await.run(&claim.run).and_then(|run| run.request.workflow.clone());
        let span = self.span_of(agent, &claim).await;
        let patron = workflow.and_then(|workflow| self.app.agent(&workflow.agent));
        let guardians = [agent].into_iter().chain(patron.map(|agent| &**agent)).collect();
        let worker = Worker {
            runtime: self,
            claim: &claim,
            agent,
            root: agent,
            guardians,
            thread,
            task: None,
            deadline,
        };
        let outcome = tokio::select! {
            biased;
            outcome = span.around(self.work(&worker)) => outcome,
            () = sleep_until(deadline) => Err(timed_out()),
            lost = claim.keep_alive() => Err(lost),
            () = self.stopping.cancelled() => Err(Code::Interrupted.because("the host was stopped")),
        };
        let result = finish(&claim, agent, outcome).await;
        log_result(agent, &claim.run, &result);
        span.end_run(&result, |error| error.code.word());
        self.announce_next(&claim.log).await;
        match result {
            Ok(run) => Ok(Finished { session, run }),
            Err(error) => Err(RunError { session: Some(session), ..error }),
        }
    }

    async fn span_of(&self, agent: &Agent, claim: &Claim) -> Span {
        let session = claim.log.cached().await;
        let model = self.model.resolve(agent.model.as_ref()).ok().filter(|_| agent.plan.is_none());
        let begin = |run| Span::run(agent, model, &claim.log.name, run);
        session.run(&claim.run).map(begin).unwrap_or_default()
    }

    /// The ending to write, or `None` once the run is parked.
    async fn work(&self, worker: &Worker<'_>) -> Result<Option<Ending>, RunError> {
        loop {
            match worker.lead().await? {
                Stop::HandedOff => {}
                Stop::Finished(ending) => return Ok(Some(ending)),
                Stop::AwaitsApproval(unasked) => {
                    if Box::pin(self.park(worker.claim, unasked)).await? {
                        return Ok(None);
                    }
                }
            }
        }
    }
}

/// Frees the session. The log has the last word: the run may have ended there some other way.
async fn finish(
    claim: &Claim,
    agent: &Agent,
    outcome: Result<Option<Ending>, RunError>,
) -> Result<Run, RunError> {
    let ending = outcome.as_ref().map_or_else(|error| Some(error.into()), Clone::clone);
    let mut written = Ok(());
    if let Some(ending) = ending
        && claim.read(|_, _| ()).await.is_ok()
    {
        let end = |session: &Session, run: &Run| {
            Some(ending_events(&agent.sessions, session, run, ending.clone()))
        };
        written = claim.write_if(end).await.map(drop);
    }
    claim.report().await;
    let run = claim.log.cached().await.run(&claim.run).cloned();
    if run.as_ref().is_none_or(|run| run.state == RunState::Ended(Ending::Cancelled)) {
        claim.stop.cancel();
    }
    match (run, outcome.and(written)) {
        (Some(run), _) if run.is_at_rest() && !run.has_failed() => Ok(run),
        (_, Err(error)) => Err(error),
        // It was parked, and a decision has already moved it on.
        (Some(run), Ok(())) => Ok(run),
        (None, Ok(())) => Err(Code::Interrupted.because("the session was erased")),
    }
}

/// No prompt, answer or session id: for some callers that id is their secret.
fn log_result(agent: &Agent, run: &str, result: &Result<Run, RunError>) {
    let agent = &agent.slug;
    match result.as_ref().map(|run| (run.status(), run.calls().count(), run.usage())) {
        Ok((status, tool_calls, Usage { input_tokens, output_tokens })) => {
            tracing::info!(
                agent,
                run,
                status,
                tool_calls,
                input_tokens,
                output_tokens,
                "run finished"
            );
        }
        Err(error) => tracing::warn!(agent, run, code = error.code.word(), "run failed: {error}"),
    }
}
