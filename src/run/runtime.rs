//! Takes a turn from its arrival to its result: waits for the session, drives the loop, ends the run.

use std::collections::HashSet;
use std::future::Future;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::admission::{Applicant, Verdict, Want};
use super::agent_loop::{Stop, Worker};
use super::calls::timed_out;
use super::claim::Claim;
use super::error::{Code, RunError};
use super::{Progress, Turn};
use crate::app::{Agent, App, OnBusy};
use crate::model::Model;
use crate::session::{Ending, Event, Log, Run, RunState, Sessions, ThreadName, random_id};
use crate::tools::Toolbox;

/// Runs at once in one process, waiting ones included. `AGENTHOST_MAX_RUNS` sets another limit.
const MAX_RUNS: usize = 10_000;

pub struct Runtime {
    pub app: Arc<App>,
    pub sessions: Sessions,
    pub model: Arc<dyn Model>,
    pub tools: Arc<Toolbox>,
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
    ) -> Arc<Self> {
        let max_runs = app.settings.get("AGENTHOST_MAX_RUNS").and_then(|text| text.parse().ok());
        Arc::new(Self {
            app,
            sessions,
            model,
            tools,
            tasks: TaskTracker::new(),
            instance: random_id()[..12].to_owned(),
            claims_made: AtomicU64::new(0),
            live_holders: Mutex::default(),
            max_runs: max_runs.unwrap_or(MAX_RUNS),
            stopping: CancellationToken::new(),
        })
    }

    /// Starts the turn at once, on a task of its own: it goes on if its caller hangs up.
    /// The run that it gives has ended without failing, or is parked.
    pub fn run(
        self: &Arc<Self>,
        turn: Turn,
    ) -> impl Future<Output = Result<Run, RunError>> + use<> {
        let admitted = self.can_run(&turn.agent).and_then(|()| self.new_holder());
        let task = admitted.map(|holder| {
            self.tasks.spawn(async move {
                let result = holder.runtime.take_turn(&turn, &holder.name).await;
                log_result(&turn, &result);
                result
            })
        });
        async move { task?.await.unwrap_or_else(|_| Err(Code::Internal.because("the run crashed"))) }
    }

    /// Ends the runs in flight, so that their sessions are free at once for the next process.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        _ = timeout(Duration::from_secs(3), self.tasks.wait()).await;
    }

    /// Refuses, before anything is stored, what could only fail.
    pub(super) fn can_run(&self, agent: &Agent) -> Result<(), RunError> {
        if let Some(key) = agent.unsupported {
            return Err(Code::NotImplemented
                .because(format!("this agent uses `{key}`, which is not supported yet")));
        }
        Ok(self.model.resolve(agent.model.as_ref()).map(drop)?)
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

    async fn take_turn(&self, turn: &Turn, holder: &str) -> Result<Run, RunError> {
        let deadline = Instant::now() + turn.agent.timeout;
        let log = self.sessions.open(&turn.session);
        let admission = timeout_at(deadline, self.admit(turn, &log, holder)).await;
        let run = match admission.map_err(|_| {
            Code::Timeout.because("the session stayed busy for the agent's whole timeout")
        })?? {
            Ok(run) => run,
            Err(settled) => {
                turn.observer.iter().for_each(|observer| observer(Progress::Stored(&settled)));
                return Ok(*settled);
            }
        };
        let (holder, observer) = (holder.to_owned(), turn.observer.clone());
        let claim = Claim {
            log,
            run,
            holder,
            observer,
            stop: CancellationToken::new(),
            asking: AtomicUsize::new(0),
        };
        let claim = Arc::new(claim);
        claim.report().await;

        let agent = &*turn.agent;
        let thread = ThreadName::MAIN.clone();
        let worker = Worker {
            runtime: self,
            claim: &claim,
            agent,
            root: agent,
            thread,
            task: None,
            deadline,
        };
        let outcome = tokio::select! {
            biased;
            outcome = self.work(&worker) => outcome,
            () = sleep_until(deadline) => Err(timed_out()),
            lost = claim.keep_alive() => Err(lost),
            () = self.stopping.cancelled() => {
                claim.stop.cancel();
                Err(Code::Interrupted.because("the host was stopped"))
            }
        };
        finish(&claim, outcome).await
    }

    /// The id of the run that is now ours, or the run that needs nothing more.
    async fn admit(
        &self,
        turn: &Turn,
        log: &Log,
        holder: &str,
    ) -> Result<Result<String, Box<Run>>, RunError> {
        let on_busy = turn.agent.sessions.on_busy;
        let say_waiting = || turn.observer.iter().for_each(|observer| observer(Progress::Waiting));
        // A resumed run is what those in line are waiting for, so it must not stand behind them.
        let mut _place = None;
        if on_busy == OnBusy::Wait && matches!(turn.want, Want::Prompt(_)) {
            _place = Some(match log.line.try_lock() {
                Ok(first) => first,
                Err(_) => {
                    say_waiting();
                    log.line.lock().await
                }
            });
        }
        let is_alive = |holder: &str| {
            holder.starts_with(&self.instance).then(|| self.live_holders.lock().contains(holder))
        };
        let applicant = Applicant {
            want: &turn.want,
            on_busy,
            holder,
            new_run: &random_id(),
            is_alive: &is_alive,
        };
        let mut pause = Duration::from_millis(10);
        loop {
            let changed = log.changed.notified();
            match log.update(|session, silence| applicant.decide(session, silence)).await? {
                Verdict::Claimed(run) => return Ok(Ok(run)),
                Verdict::Settled(run) => return Ok(Err(run)),
                Verdict::Refused(error) => return Err(error),
                Verdict::Wait => say_waiting(),
            }
            // Another instance's writes ring no bell here.
            _ = timeout(pause, changed).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }

    /// The ending to write, or `None` once the run is parked.
    async fn work(&self, worker: &Worker<'_>) -> Result<Option<Ending>, RunError> {
        loop {
            match worker.drive().await? {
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
async fn finish(claim: &Claim, outcome: Result<Option<Ending>, RunError>) -> Result<Run, RunError> {
    let ending = outcome.as_ref().map_or_else(|error| Some(error.into()), Clone::clone);
    let mut written = Ok(());
    if let Some(ending) = ending
        && claim.read(|_, _| ()).await.is_ok()
    {
        written = claim.write(vec![Event::RunEnded { run: claim.run.clone(), ending }]).await;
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
fn log_result(turn: &Turn, result: &Result<Run, RunError>) {
    let agent = &turn.agent.slug;
    match result {
        Ok(run) => {
            let (usage, tool_calls) = (run.usage(), run.calls().count());
            tracing::info!(
                agent,
                run = run.id,
                tool_calls,
                usage.input_tokens,
                usage.output_tokens,
                "run finished"
            );
        }
        Err(error) => tracing::warn!(agent, code = error.code.word(), "run failed: {error}"),
    }
}
