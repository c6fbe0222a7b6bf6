//! The fold from a log's events to what is known of its session. No I/O and no clock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use serde_json::{Map, Value};

use super::event::*;
use super::format::{Extent, Fold};
use super::metadata::{self, Pairs};
use super::name::{SessionName, digest};
use super::run::*;
use crate::store::BLOCK_BYTES;

/// An append blob takes 50,000 blocks. The rest is room to end the last run.
const FULL_BLOCKS: u64 = 48_000;
const FULL_BYTES: u64 = 128 * 1024 * 1024;
const OVERFULL_BLOCKS: u64 = 49_500;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    /// Random, from the log's first line: an erased session's successor shares nothing with it.
    /// Empty while there is no log.
    pub generation: String,
    /// In the order of the conversation.
    pub runs: Vec<Run>,
    pub last_event: EventId,
    pub created_at: DateTime<Utc>,
    /// The time of its last event.
    pub updated_at: DateTime<Utc>,
    /// The time of the last heartbeat, or event of a run at work.
    alive_at: DateTime<Utc>,
    pub metadata: Pairs,
    /// The business state that tools keep.
    pub state: Map<String, Value>,
    /// The event that last changed `state`; 0 for none.
    pub state_event: EventId,
    /// The workflow tasks whose change of `state` is in it.
    pub state_tasks: BTreeSet<String>,
    pub is_closed: bool,
    summary: Option<String>,
    pub(super) lines: u64,
    pub(super) bytes: u64,
}

/// One piece of a conversation, as the model is sent it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    Summary(&'a str),
    /// The prompt of `run`, whose steps follow from `first_step` on.
    User {
        text: &'a str,
        run: &'a str,
        first_step: usize,
    },
    /// A step with its calls' results. Reasoning goes back only within its own run: a later turn
    /// may reach another model, which would refuse it.
    Step {
        step: &'a Step,
        with_reasoning: bool,
    },
    /// Ends a turn that was cancelled, so that the model does not take its prompt up again.
    Cancelled,
}

impl Item<'_> {
    /// In the assistant's voice.
    pub const CANCELLED: &'static str =
        "(This turn was cancelled. I will not go on with it unless I am asked again.)";
}

impl Session {
    pub fn exists(&self) -> bool {
        !self.generation.is_empty()
    }

    pub fn run(&self, id: &str) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.id == id)
    }

    pub fn run_with_key(&self, key: &str) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.request.key.as_ref().is_some_and(|known| known.id == key))
    }

    /// The run that has the session's turn. Any others that have not ended are queued behind it.
    pub fn active_run(&self) -> Option<&Run> {
        self.runs.iter().find(|run| !run.has_ended())
    }

    /// The active run, or else the last.
    pub fn present_run(&self) -> Option<&Run> {
        self.active_run().or(self.runs.last())
    }

    pub fn usage(&self) -> Usage {
        self.runs.iter().map(Run::usage).sum()
    }

    /// A failed run uses up no turn.
    pub fn turns(&self) -> usize {
        self.runs.iter().filter(|run| !run.has_failed()).count()
    }

    /// For how long the active run has shown no sign of life, if the log has been `silent` so long.
    /// Callers' own writes, such as changes of metadata, are no such sign.
    pub fn unheard_for(&self, silent: Duration) -> Duration {
        silent + (self.updated_at - self.alive_at).to_std().unwrap_or_default()
    }

    pub fn state_etag(&self) -> String {
        self.state_etag_at(self.state_event)
    }

    /// The ETag of the state that `event` sets.
    pub fn state_etag_at(&self, event: EventId) -> String {
        format!("\"{}\"", digest(&[&self.generation, &event.to_string()]))
    }

    /// Takes no more turns.
    pub fn is_full(&self) -> bool {
        self.blocks() >= FULL_BLOCKS || self.bytes >= FULL_BYTES
    }

    /// Has room only to end its run.
    pub fn is_overfull(&self) -> bool {
        self.blocks() >= OVERFULL_BLOCKS
    }

    fn blocks(&self) -> u64 {
        self.lines + self.bytes / BLOCK_BYTES as u64
    }

    /// What the model is sent for the next step of `thread`, whose prompt is `prompt`.
    pub fn conversation<'a>(
        &'a self,
        run: &'a Run,
        thread: &ThreadName,
        prompt: &'a str,
    ) -> Vec<Item<'a>> {
        let own = run.thread(thread);
        let own_summary = own.and_then(|thread| thread.summary.as_deref());
        let has_history = own_summary.is_none() && !thread.is_delegate();
        let mut summary = if has_history { self.summary.as_deref() } else { own_summary };
        let earlier = self.runs.iter().take_while(|other| has_history && other.id != run.id);
        let earlier = earlier.filter(|other| other.is_in_conversation() && !other.summarised);
        let turns = earlier.map(|other| (other, other.request.prompt.as_str(), Some(&other.main)));

        let mut items = Vec::new();
        for (of, text, thread) in turns.chain([(run, prompt, own)]) {
            let (steps, first_step) = thread.map_or((&[][..], 0), |t| (&t.steps, t.summarised));
            // A summary that stands for some of a turn's steps follows that turn's prompt.
            items.extend(summary.take_if(|_| first_step == 0).map(Item::Summary));
            items.push(Item::User { text, run: &of.id, first_step });
            items.extend(summary.take().map(Item::Summary));
            let with_reasoning = of.id == run.id;
            items.extend(
                steps.iter().skip(first_step).map(|step| Item::Step { step, with_reasoning }),
            );
            if of.state == RunState::Ended(Ending::Cancelled) {
                items.push(Item::Cancelled);
            }
        }
        items
    }
}

impl Fold for Session {
    type Name = SessionName;
    type Event = Event;
    const FORMAT: &str = "agenthost_session";

    fn measure(&mut self, extent: &Extent) {
        self.generation.clone_from(&extent.generation);
        (self.lines, self.bytes) = (extent.lines, extent.bytes);
    }

    fn beat(&mut self, at: DateTime<Utc>) {
        self.alive_at = at;
    }

    fn apply(&mut self, event: Event, at: DateTime<Utc>) -> Option<()> {
        self.last_event += 1;
        let id = self.last_event;
        if id == 1 {
            self.created_at = at;
        }
        self.updated_at = at;
        match event {
            Event::MetadataChanged { .. }
            | Event::StateChanged { .. }
            | Event::RunStarted { holder: None, .. }
            | Event::RunResumed { holder: None, .. } => {}
            _ => self.alive_at = at,
        }
        let claimed = |holder: Option<String>| {
            holder.map_or(RunState::Queued, |holder| RunState::Running { holder })
        };
        match event {
            Event::MetadataChanged { changes } => metadata::apply(&mut self.metadata, changes),
            Event::StateChanged { state, task } => {
                (self.state, self.state_event) = (state, id);
                self.state_tasks.extend(task);
            }
            Event::RunStarted { run, holder, request } => {
                metadata::apply(&mut self.metadata, request.metadata.session.clone());
                let last = self.runs.last().map(|run| &run.session_metadata);
                let unchanged = last.filter(|pairs| ***pairs == self.metadata).cloned();
                // Most sessions have one run, and the cache holds thousands of sessions.
                self.runs.reserve_exact(usize::from(self.runs.is_empty()));
                self.runs.push(Run {
                    id: run,
                    created_at: at,
                    request,
                    session_metadata: unchanged.unwrap_or_else(|| Arc::new(self.metadata.clone())),
                    background: holder.is_none(),
                    closed_session: false,
                    state: claimed(holder),
                    main: Thread::default(),
                    side_threads: Vec::new(),
                    speeches: Vec::new(),
                    first_event: id,
                    attempt_event: id,
                    state_event: id,
                    last_event: id,
                    summarised: false,
                });
            }
            Event::RunResumed { run, holder } => {
                let index = self.runs.iter().rposition(|known| known.id == run)?;
                let run = &mut self.runs[index];
                let had_failed = run.has_failed();
                run.background |= holder.is_none();
                (run.attempt_event, run.last_event) = (id, id);
                run.enter(claimed(holder), id);
                if had_failed {
                    // It goes on after whatever was said in the meantime.
                    run.summarised = false;
                    self.runs[index..].rotate_left(1);
                }
            }
            event => self.apply_to_run(event, at)?,
        }
        Some(())
    }
}

impl Session {
    fn apply_to_run(&mut self, event: Event, at: DateTime<Utc>) -> Option<()> {
        let id = self.last_event;
        let run = self.runs.iter_mut().rfind(|run| Some(run.id.as_str()) == event.run())?;
        run.last_event = id;
        match event {
            Event::MetadataChanged { .. }
            | Event::StateChanged { .. }
            | Event::RunStarted { .. }
            | Event::RunResumed { .. } => {}
            Event::SessionClosed { .. } => (run.closed_session, self.is_closed) = (true, true),
            Event::ModelReplied { thread, reply, .. } => {
                let Reply { agent, model, text, reasoning, calls, usage, limited } = reply;
                let unanswered = |asked| Call {
                    asked,
                    approval: None,
                    started: None,
                    finished: None,
                    started_at: None,
                    duration_ms: None,
                    was_in_doubt: false,
                };
                let calls = calls.into_iter().map(unanswered).collect();
                let thread = run.thread_mut(thread);
                thread.usage += usage;
                // Most runs take one step, and a cached session holds them all.
                thread.steps.reserve_exact(1);
                thread.steps.push(Step {
                    event: id,
                    created_at: at,
                    agent,
                    model,
                    text,
                    reasoning,
                    calls,
                    usage,
                    limited,
                });
            }
            Event::ToolStarted { call, .. } => {
                let call = run.call_mut(call)?;
                call.started.get_or_insert(id);
                call.started_at = Some(at);
            }
            Event::ToolFinished { call, result, .. } => {
                let call = run.call_mut(call)?;
                call.was_in_doubt |= result.outcome == Outcome::Unknown;
                // Instances' clocks may differ a little.
                call.duration_ms = call
                    .started_at
                    .filter(|_| result.outcome != Outcome::Unknown)
                    .map(|start| (at.timestamp_millis() - start.timestamp_millis()).max(0));
                call.finished = Some((id, result));
            }
            Event::ApprovalRequested { call, approval, roles, .. } => {
                let approval = Approval { id: approval, event: id, roles, decision: None };
                run.call_mut(call)?.approval = Some(Box::new(approval));
            }
            Event::ApprovalDecided { approval, decision, .. } => {
                run.approval_mut(&approval)?.decision = Some(decision);
                if run.state == RunState::Parked {
                    run.enter(RunState::Decided, id);
                }
            }
            Event::SpeakerChosen { agent, part, .. } => {
                run.speeches.push(Speech { event: id, agent, part })
            }
            Event::RunParked { .. } => run.enter(RunState::Parked, id),
            Event::RunEnded { ending, .. } => run.enter(RunState::Ended(ending), id),
            Event::Compacted { thread, cut, summary, usage, run: own_id } => {
                let thread = run.thread_mut(thread);
                thread.usage += usage;
                thread.compaction_event = id;
                // A speaker sees the earlier turns, and what it makes of them serves everyone.
                if thread.name.is_main() || cut.step == 0 || cut.run != own_id {
                    let kept = self.runs.iter().position(|run| run.id == cut.run)?;
                    self.runs[..kept].iter_mut().for_each(|run| run.summarised = true);
                    self.runs[kept].main.summarised = cut.step;
                    self.summary = Some(summary);
                } else {
                    (thread.summarised, thread.summary) = (cut.step, Some(summary));
                }
            }
        }
        Some(())
    }
}

#[cfg(test)]
#[test]
fn a_callers_own_writes_are_no_sign_of_a_runs_life() {
    let second = |number| DateTime::from_timestamp(number, 0).unwrap();
    let mut session = Session::default();
    session.beat(second(4));
    session.apply(Event::MetadataChanged { changes: Default::default() }, second(19));
    assert_eq!(session.unheard_for(Duration::from_secs(5)), Duration::from_secs(20));
    session.beat(second(30));
    assert_eq!(session.unheard_for(Duration::from_secs(5)), Duration::from_secs(5));
}
