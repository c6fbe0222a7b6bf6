//! A `sub_agent` task: an ordinary run with a key of its own, so that a second attempt resumes it.

use std::sync::Arc;

use serde_json::json;

use super::machine::{Call, Job, Machine, Stage};
use super::perform::is_still_open;
use super::record::{Event, Outcome, Record, Start};
use super::{WorkflowId, Workflows};
use crate::app::Agent;
use crate::run::{Choice, Code, RunError, Turn, Want};
use crate::session::metadata::Metadata;
use crate::session::{
    Ending, Log, LogError, Request, RetryKey, Run, RunState, SessionId, SessionName, Usage,
    WorkflowRef,
};
use crate::tools::{FailureKind, TaskFailure};

/// Where one round of a job runs.
struct Place {
    session: SessionName,
    key: String,
}

/// `None` if the task's `session` is no valid id.
fn place(start: &Start, job: &Job, round: u32) -> Option<Place> {
    let Some(Call::Agent { slug, session, .. }) = &job.call else { return None };
    let key = job.key(&start.id, round);
    let id = session
        .clone()
        .map_or(Some(SessionId::derived(&["task", &key])), |text| text.try_into().ok())?;
    Some(Place {
        session: SessionName { agent: slug.clone(), owner: start.session.owner.clone(), id },
        key,
    })
}

/// The sessions that exist for this workflow alone.
pub(super) fn private_sessions(machine: &Machine) -> Vec<SessionName> {
    let jobs = machine
        .jobs
        .iter()
        .filter(|job| job.has_run() && matches!(job.call, Some(Call::Agent { session: None, .. })));
    jobs.flat_map(|job| (0..=job.round).filter_map(|round| place(&machine.start, job, round)))
        .map(|place| place.session)
        .collect()
}

impl Workflows {
    pub(super) async fn run_agent(
        self: &Arc<Self>,
        workflow: &Log<Record>,
        start: &Start,
        job: &Job,
    ) -> Result<(Outcome, Usage), RunError> {
        match (self.ask_agent(workflow, start, job).await, place(start, job, job.round)) {
            (Err(error), Some(place)) => {
                let failure = self.fail_if_damaged(&place.session, error).await?;
                Ok((Outcome::Failed(failure), Usage::default()))
            }
            (result, _) => result,
        }
    }

    async fn ask_agent(
        self: &Arc<Self>,
        workflow: &Log<Record>,
        start: &Start,
        job: &Job,
    ) -> Result<(Outcome, Usage), RunError> {
        let failed = |failure| Ok((Outcome::Failed(failure), Usage::default()));
        let (Some(Call::Agent { slug, task, .. }), Some(place)) =
            (&job.call, place(start, job, job.round))
        else {
            return failed(TaskFailure::contract(
                "its `session` must be 1 to 128 of the characters A-Z, a-z, 0-9, '.', '_' and '-'",
            ));
        };
        let Some(agent) = self.runtime.app.agent(slug).filter(|agent| self.may_use(start, agent))
        else {
            return failed(super::tool_task::no_longer_allowed(slug));
        };
        // To run it again would bring back a conversation that its owner has erased.
        if job.has_parked && self.run_at(&place).await?.is_none() {
            return failed(erased());
        }
        let shorter = job.policy.timeout.filter(|timeout| *timeout < agent.timeout);
        let agent = shorter.map_or_else(
            || agent.clone(),
            |timeout| Arc::new(Agent { timeout, ..(**agent).clone() }),
        );
        let request = Request {
            prompt: task.clone(),
            key: Some(RetryKey { id: place.key.clone(), body: String::new() }),
            user: start.user.clone(),
            metadata: Metadata { run: start.metadata.clone(), ..Metadata::default() },
            workflow: Some(WorkflowRef {
                agent: start.session.agent.clone(),
                id: start.id.clone(),
            }),
        };
        let (owner, session) =
            (place.session.owner.clone(), Choice::Issued(place.session.id.clone()));
        let turn = Turn { agent, owner, session, want: Want::Prompt(request), observer: None };
        let result = tokio::select! {
            result = self.runtime.run(turn) => result,
            Err(error) = self.cancel_if_dropped(workflow, job, &place) => return Err(error),
        };
        let error = match result {
            Ok(finished) => return Ok((outcome(slug, &finished.run), finished.run.usage())),
            Err(error) => error,
        };
        let had_begun = error.session.is_some();
        if error.code == Code::Interrupted && had_begun && self.run_at(&place).await?.is_none() {
            return failed(erased());
        }
        let failure = match error.code {
            // Not the task's fault, so no attempt of its own.
            Code::Storage | Code::Overloaded | Code::Interrupted | Code::Busy | Code::Parked => {
                return Err(error);
            }
            Code::Timeout if shorter.is_some() => {
                FailureKind::HandlerTransient.because("workflow_task_timeout", error.text)
            }
            Code::Timeout => FailureKind::HandlerTransient.because("subagent_timeout", error.text),
            Code::RateLimited => {
                FailureKind::HandlerTransient.because("subagent_rate_limited", error.text)
            }
            _ => TaskFailure::unknown(error.text),
        };
        Ok((
            Outcome::Failed(failure),
            self.run_at(&place).await?.map(|run| run.usage()).unwrap_or_default(),
        ))
    }

    /// A run that waits for a busy session is in no log yet, so a stop of its workflow misses it.
    async fn cancel_if_dropped(
        &self,
        workflow: &Log<Record>,
        job: &Job,
        place: &Place,
    ) -> Result<(), RunError> {
        let log = self.runtime.sessions.open(&place.session);
        loop {
            let changed = log.changed.notified();
            if log.cached().await.run_with_key(&place.key).is_some_and(|run| !run.has_ended()) {
                break;
            }
            changed.await;
        }
        if is_still_open(workflow, job).await? { Ok(()) } else { self.cancel_at(place).await }
    }

    /// A written plan names its agents itself; a model's are those that its agent grants now.
    fn may_use(&self, start: &Start, agent: &Agent) -> bool {
        let Some(own) = self.runtime.app.agent(&start.session.agent) else { return false };
        let is_granted = own
            .workflows
            .iter()
            .flat_map(|policy| &policy.subagents)
            .any(|sub| sub.slug == agent.slug);
        agent.plan.is_none()
            && (is_granted || start.plan.author == crate::app::plan::Author::Person)
    }

    /// Lets parked tasks go on, if the run of any of them is no longer parked.
    pub(super) async fn release_parked(&self, id: &WorkflowId) -> Result<(), RunError> {
        let log = self.open(id);
        let parked = places(&*log.current().await?, |job| matches!(job.stage, Stage::Parked(_)));
        for place in parked {
            let run = match self.run_at(&place).await {
                // No decision can reach it, so the task goes on to fail.
                Err(LogError::Unreadable(_)) => None,
                run => run?,
            };
            if run.is_none_or(|run| run.state != RunState::Parked) {
                return Ok(log
                    .update(|record, _| {
                        (record.machine.is_some().then(|| vec![Event::Unparked]), ())
                    })
                    .await?);
            }
        }
        Ok(())
    }

    /// Ends the runs that the workflow has left behind, so that none spends or waits for nothing.
    pub(super) async fn cancel_agents(&self, log: &Log<Record>) -> Result<(), RunError> {
        let dropped =
            places(&*log.cached().await, |job| job.stage == Stage::Dropped && job.has_run());
        for place in dropped {
            self.cancel_at(&place).await?;
        }
        Ok(())
    }

    async fn cancel_at(&self, place: &Place) -> Result<(), RunError> {
        let log = self.runtime.sessions.open(&place.session);
        let run = match log.current().await {
            Ok(session) => session.run_with_key(&place.key).map(|run| run.id.clone()),
            // Nothing can run there, and it must not keep the workflow from being erased.
            Err(LogError::Unreadable(_)) => None,
            Err(error) => return Err(error.into()),
        };
        let Some((agent, run)) = self.runtime.app.agent(&place.session.agent).zip(run) else {
            return Ok(());
        };
        match self.runtime.cancel(agent, &log, Some(&run)).await {
            Err(error) if error.code == Code::Storage => Err(error),
            _ => Ok(()),
        }
    }

    async fn run_at(&self, place: &Place) -> Result<Option<Run>, LogError> {
        let log = self.runtime.sessions.open(&place.session);
        Ok(log.current().await?.run_with_key(&place.key).cloned())
    }
}

fn places(record: &Record, is_wanted: impl Fn(&Job) -> bool) -> Vec<Place> {
    let Some(machine) = &record.machine else { return Vec::new() };
    machine
        .jobs
        .iter()
        .filter(|job| is_wanted(job))
        .filter_map(|job| place(&machine.start, job, job.round))
        .collect()
}

fn erased() -> TaskFailure {
    FailureKind::HandlerTerminal.because("subagent_cancelled", "its conversation was erased")
}

fn outcome(slug: &str, run: &Run) -> Outcome {
    let terminal = |code, why| Outcome::Failed(FailureKind::HandlerTerminal.because(code, why));
    match &run.state {
        RunState::Ended(Ending::Cancelled) => {
            terminal("subagent_cancelled", "its run was cancelled")
        }
        RunState::Ended(Ending::LimitReached) if run.response().is_empty() => {
            terminal("subagent_limit_reached", "its agent reached a limit before it answered")
        }
        RunState::Ended(_) => Outcome::Done(json!({"agent": slug, "text": run.response()})),
        _ => Outcome::Parked(
            run.undecided_approvals().map(|(call, approval)| approval.to_json(call)).collect(),
        ),
    }
}
