//! The state machine of a plan: events in, commands out. No I/O, no clock and no hash order.
//!
//! A running workflow is replayed through this code by every later release. The recorded
//! histories in the tests guard that.

mod job;
mod rounds;
mod values;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

pub use job::{Call, Job, Stage};

use super::record::{Command, Event, Start};
use crate::app::plan::code;
use values::Values;

/// Well within what an append blob takes, with room left to undo.
const MAX_EVENTS: usize = 40_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub start: Arc<Start>,
    pub created_at: DateTime<Utc>,
    /// The time of the latest event.
    pub now: DateTime<Utc>,
    /// One for each task of the plan.
    pub nodes: Vec<Node>,
    pub jobs: Vec<Job>,
    pub phase: Phase,
    /// Events for approval tasks, by task: kept if they come before the task's turn.
    pub inbox: BTreeMap<usize, Value>,
    /// The jobs that could not be undone.
    pub undo_failures: Vec<Failure>,
    positions: BTreeMap<String, usize>,
    /// The jobs that have succeeded and have an `undo`, in that order.
    to_undo: Vec<usize>,
    events: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Pending,
    Active { jobs: Range<usize> },
    Over { jobs: Range<usize>, result: Value, skipped: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Running,
    /// Waits for what still runs, then undoes what was done.
    Failing(Failure),
    Completed,
    Failed(Failure),
    Canceled(String),
    Terminated(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub job: String,
    pub code: String,
    pub message: String,
    /// The reference at fault.
    pub reference: Option<String>,
    /// The plan does not fit its data; otherwise a task failed.
    pub is_of_plan: bool,
}

impl Machine {
    pub fn new(start: Start, at: DateTime<Utc>) -> Self {
        let tasks = &start.plan.tasks;
        let positions =
            tasks.iter().enumerate().map(|(position, task)| (task.id.clone(), position)).collect();
        let nodes = vec![Node::Pending; tasks.len()];
        let (jobs, inbox, undo_failures, to_undo, events) = Default::default();
        let (start, phase) = (Arc::new(start), Phase::Running);
        let mut machine = Self {
            start,
            created_at: at,
            now: at,
            nodes,
            jobs,
            phase,
            inbox,
            undo_failures,
            positions,
            to_undo,
            events,
        };
        machine.advance();
        machine
    }

    pub fn step(&mut self, event: Event, at: DateTime<Utc>) {
        if self.is_over() {
            return;
        }
        self.events += 1;
        // Deadlines that have passed come first, so an event that is late is late on every replay.
        self.pass_time(if let Event::Ticked { until } = event { at.max(until) } else { at });
        match event {
            _ if self.is_over() => {}
            Event::Started { .. } | Event::Ticked { .. } => {}
            Event::TaskFinished { command, outcome, usage } => {
                if let Some(job) = self.position_of(&command) {
                    self.finish_attempt(job, outcome, usage);
                }
            }
            Event::EventReceived { to, body, .. } => self.receive(&to, body),
            Event::Unparked => {
                self.jobs
                    .iter_mut()
                    .filter(|job| matches!(job.stage, Stage::Parked(_)))
                    .for_each(|job| job.stage = Stage::Ready);
            }
            Event::Canceled { reason } => self.end(Phase::Canceled(reason)),
            Event::Terminated { reason } => self.end(Phase::Terminated(reason)),
        }
        if self.events >= MAX_EVENTS {
            let message = format!("the workflow has taken {MAX_EVENTS} steps");
            self.fail(Failure {
                job: String::new(),
                code: code::NODE_LIMIT.into(),
                message,
                reference: None,
                is_of_plan: true,
            });
        }
        self.advance();
    }

    /// All that should be under way now.
    pub fn commands(&self) -> Vec<Command> {
        self.jobs.iter().filter_map(Job::command).collect()
    }

    /// When it next needs to be told the time.
    pub fn wakes_at(&self) -> Option<DateTime<Utc>> {
        self.jobs.iter().filter_map(Job::due).min()
    }

    /// The job of a command that is still to be carried out.
    pub fn job(&self, command: &Command) -> Option<&Job> {
        self.position_of(command).map(|position| &self.jobs[position])
    }

    pub fn is_over(&self) -> bool {
        !matches!(self.phase, Phase::Running | Phase::Failing(_))
    }

    pub fn result(&self, task: usize) -> Option<&Value> {
        if let Node::Over { result, .. } = &self.nodes[task] { Some(result) } else { None }
    }

    pub fn jobs_of(&self, task: usize) -> &[Job] {
        match &self.nodes[task] {
            Node::Pending => &[],
            Node::Active { jobs } | Node::Over { jobs, .. } => &self.jobs[jobs.clone()],
        }
    }

    fn position_of(&self, command: &Command) -> Option<usize> {
        self.jobs.iter().position(|job| {
            job.stage == Stage::Running && job.serial == command.serial && job.name == command.job
        })
    }

    fn pass_time(&mut self, until: DateTime<Utc>) {
        self.now = self.now.max(until);
        let mut due: Vec<_> = self
            .jobs
            .iter()
            .enumerate()
            .filter_map(|(position, job)| Some((job.due()?, position)))
            .collect();
        due.retain(|(time, _)| *time <= self.now);
        due.sort();
        for (_, job) in due {
            self.wake(job);
        }
        self.advance();
    }

    /// Does all that follows from the present state without any further event.
    fn advance(&mut self) {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for task in 0..self.nodes.len() {
                has_moved |= self.phase == Phase::Running && self.open(task);
                has_moved |= self.close(task);
            }
        }
        if self.phase == Phase::Running
            && self.nodes.iter().all(|node| matches!(node, Node::Over { .. }))
        {
            self.end(Phase::Completed);
        }
        while let Phase::Failing(failure) = &self.phase
            && self.jobs.iter().all(Job::is_over)
        {
            match self.to_undo.pop() {
                Some(done) => self.begin_undo(done),
                None => self.end(Phase::Failed(failure.clone())),
            }
        }
        let running = self.jobs.iter().filter(|job| job.stage == Stage::Running).count();
        let ready = self.jobs.iter_mut().filter(|job| job.stage == Stage::Ready);
        for job in ready.take(self.start.plan.author.max_parallel().saturating_sub(running)) {
            (job.stage, job.serial) = (Stage::Running, job.serial + 1);
        }
    }

    /// Begins a task as soon as its own dependencies are over.
    fn open(&mut self, position: usize) -> bool {
        let start = self.start.clone();
        let task = &start.plan.tasks[position];
        let is_over =
            |id: &String| self.positions.get(id).is_some_and(|&other| self.result(other).is_some());
        if self.nodes[position] != Node::Pending || !task.depends_on.iter().all(is_over) {
            return false;
        }
        let whole = Job::new(task.id.clone(), position, None);
        let first = self.jobs.len();
        match task.for_each.as_ref().map(|list| self.elements(&whole, list)) {
            None => self.jobs.push(whole),
            Some(Ok(items)) => {
                let element = |(index, item)| {
                    Job::new(format!("{}[{index}]", task.id), position, Some((index, item)))
                };
                self.jobs.extend(items.into_iter().enumerate().map(element));
            }
            Some(Err(failure)) => {
                self.jobs.push(Job { stage: Stage::Failed, ..whole });
                self.fail(failure);
            }
        }
        self.nodes[position] = Node::Active { jobs: first..self.jobs.len() };
        for job in first..self.jobs.len() {
            self.begin(job);
        }
        true
    }

    fn elements(&self, whole: &Job, list: &str) -> Result<Vec<Value>, Failure> {
        let items = Values { machine: self, job: whole, own: None }.list(list)?;
        let plan = &self.start.plan;
        let plain = plan.tasks.iter().filter(|task| task.for_each.is_none()).count();
        let elements = self.jobs.iter().filter(|job| job.element.is_some()).count();
        let most = plan.author.max_tasks();
        if plain + elements + items.len() > most {
            let message =
                format!("its {} elements take the workflow past {most} tasks", items.len());
            let reference = Some(list.to_owned());
            return Err(Failure {
                job: whole.name.clone(),
                code: code::NODE_LIMIT.into(),
                message,
                reference,
                is_of_plan: true,
            });
        }
        Ok(items)
    }

    /// Gives a task its result once each of its jobs has one.
    fn close(&mut self, position: usize) -> bool {
        let Node::Active { jobs } = &self.nodes[position] else { return false };
        let own = &self.jobs[jobs.clone()];
        if !own.iter().all(|job| matches!(job.stage, Stage::Done(_) | Stage::Skipped)) {
            return false;
        }
        let result_of = |job: &Job| {
            if let Stage::Done(result) = &job.stage { result.clone() } else { Value::Null }
        };
        let (result, skipped) = match own {
            [job] if job.element.is_none() => (result_of(job), job.stage == Stage::Skipped),
            elements => {
                let status =
                    |job: &Job| if job.stage == Stage::Skipped { "skipped" } else { "completed" };
                let entry = |(index, job)| json!({"index": index, "status": status(job), "result": result_of(job)});
                (elements.iter().enumerate().map(entry).collect(), false)
            }
        };
        self.nodes[position] = Node::Over { jobs: jobs.clone(), result, skipped };
        true
    }

    /// The first failure is the workflow's. What is running is waited for only if it matters to
    /// an undo.
    fn fail(&mut self, failure: Failure) {
        if self.phase != Phase::Running {
            return;
        }
        self.phase = Phase::Failing(failure);
        let can_undo = self.start.plan.tasks.iter().any(|task| task.undo.is_some());
        self.drop_jobs(|job| !(can_undo && job.stage == Stage::Running));
    }

    fn end(&mut self, phase: Phase) {
        self.phase = phase;
        self.drop_jobs(|_| true);
    }

    fn drop_jobs(&mut self, is_dropped: impl Fn(&Job) -> bool) {
        self.jobs
            .iter_mut()
            .filter(|job| !job.is_over() && is_dropped(job))
            .for_each(|job| job.stage = Stage::Dropped);
    }
}
