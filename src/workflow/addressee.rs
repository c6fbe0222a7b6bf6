//! Which task or gated call an event is for, and whether its poster may answer it.

use serde_json::Value;

use super::machine::{Job, Machine, Node, Stage};
use super::status::runtime_status;
use crate::app::plan::Step;
use crate::run::{Code, RunError};

pub(super) fn check_running(machine: &Machine) -> Result<(), RunError> {
    if machine.is_over() {
        return Err(Code::NotRunning
            .because(format!("the workflow has ended as {}", runtime_status(machine))));
    }
    Ok(())
}

fn too_late() -> RunError {
    Code::AlreadyDecided.because("this event has come already, or is no longer waited for")
}

/// Who decides on the job's tool call, if it needs approval.
fn approvers<'m>(machine: &'m Machine, job: &Job) -> Option<&'m [String]> {
    let task = &machine.start.plan.tasks[job.task];
    match &task.step {
        _ if job.undoes.is_some() => task.undo.as_ref()?.approvers.as_deref(),
        Step::Tool(step) => step.approvers.as_deref(),
        _ => None,
    }
}

/// The task or gated call that an event is for. It is fixed now, with the poster's roles at hand:
/// two tasks may wait for one name from different roles.
pub(super) fn addressee(
    machine: &Machine,
    name: &str,
    body: &Value,
    may_post: impl Fn(&[String]) -> Result<(), RunError>,
) -> Result<String, RunError> {
    for job in &machine.jobs {
        if let Some(roles) = approvers(machine, job).filter(|_| job.gate_event() == name) {
            may_post(roles)?;
            if !matches!(job.stage, Stage::Gated { .. }) {
                return Err(too_late());
            }
            let is_decision = body["approve"].is_boolean();
            return is_decision.then(|| name.to_owned()).ok_or_else(|| {
                Code::InvalidInput.because("the body needs \"approve\": true or false")
            });
        }
    }
    let tasks = machine.start.plan.tasks.iter().enumerate().filter_map(|(position, task)| {
        match &task.step {
            Step::Approval { event, roles, .. } if event.eq_ignore_ascii_case(name) => {
                Some((position, &task.id, roles))
            }
            _ => None,
        }
    });
    let tasks: Vec<_> = tasks.collect();
    let is_waiting = |position: usize| {
        machine
            .jobs_of(position)
            .iter()
            .any(|job: &Job| matches!(job.stage, Stage::AwaitsEvent { .. }))
    };
    let is_ahead = |position: usize| {
        !matches!(machine.nodes[position], Node::Over { .. })
            && !machine.inbox.contains_key(&position)
    };
    let mut open: Vec<_> = tasks.iter().filter(|(position, ..)| is_waiting(*position)).collect();
    if open.is_empty() {
        // Early for one task only: a repeat of the same post must not answer the next task too.
        let next = tasks
            .iter()
            .find(|(position, ..)| !matches!(machine.nodes[*position], Node::Over { .. }));
        open.extend(next.filter(|(position, ..)| is_ahead(*position)));
    }
    let allowed = open.iter().find(|(_, _, roles)| may_post(roles).is_ok());
    match (allowed, open.first()) {
        (Some((_, id, _)), _) => check_running(machine).map(|()| (*id).clone()),
        (None, Some((_, _, roles))) => may_post(roles).map(|()| String::new()),
        (None, None) if tasks.iter().any(|(_, _, roles)| may_post(roles).is_ok()) => {
            Err(too_late())
        }
        (None, None) => {
            may_post(tasks.first().map_or(&[], |(_, _, roles)| roles))?;
            Err(Code::NotFound.because("the workflow waits for no event of this name"))
        }
    }
}
