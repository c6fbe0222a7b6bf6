//! One run as its events leave it: the steps taken, the ledger of tool calls, and who holds it.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::event::*;
use super::metadata::Pairs;

/// An event's position in its log, from 1.
pub type EventId = u64;

/// With an agent's slug, the name of the tool that hands a conversation to it.
pub const HANDOFF_PREFIX: &str = "handoff_to_";

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: String,
    pub created_at: DateTime<Utc>,
    pub request: Request,
    /// As it stood when the run was asked for: a queued run must not see a later turn's.
    pub(super) session_metadata: Arc<Pairs>,
    pub state: RunState,
    pub main: Thread,
    /// Those of delegates, speakers and moderators.
    pub side_threads: Vec<Thread>,
    pub speeches: Vec<Speech>,
    /// It was queued and has not come to rest since, so a message of the work queue will resume it.
    pub background: bool,
    /// It was the session's last turn.
    pub closed_session: bool,
    pub first_event: EventId,
    /// The event that began its latest attempt.
    pub attempt_event: EventId,
    /// The event that brought the run to its present state.
    pub state_event: EventId,
    pub last_event: EventId,
    /// The session's summary stands for it.
    pub(super) summarised: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunState {
    Queued,
    Running {
        holder: String,
    },
    Parked,
    /// Was parked and has a decision to act on; whoever made it is about to claim the run.
    Decided,
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Speech {
    pub event: EventId,
    pub agent: String,
    pub part: Part,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    pub name: ThreadName,
    pub steps: Vec<Step>,
    /// Of its steps and its summaries.
    pub usage: Usage,
    /// The last time that it had its conversation summarised; 0 for never.
    pub compaction_event: EventId,
    /// How many of its first steps a summary stands for.
    pub(super) summarised: usize,
    /// A delegate's. That of the main threads is the session's.
    pub(super) summary: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub event: EventId,
    pub created_at: DateTime<Utc>,
    pub agent: Option<String>,
    pub model: String,
    pub text: String,
    pub reasoning: Vec<Reasoning>,
    pub calls: Vec<Call>,
    pub usage: Usage,
    pub limited: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub asked: ToolCall,
    pub approval: Option<Box<Approval>>,
    pub started: Option<EventId>,
    pub finished: Option<(EventId, ToolResult)>,
    pub started_at: Option<DateTime<Utc>>,
    /// `None` unless it was run and seen to end.
    pub duration_ms: Option<i64>,
    /// Its outcome was once given as unknown, even if a late result has come since.
    pub was_in_doubt: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    pub id: String,
    pub event: EventId,
    pub roles: Vec<String>,
    pub decision: Option<Decision>,
}

impl Step {
    /// The agent that this step handed the conversation to. Of several, the first counts.
    pub fn handoff(&self) -> Option<&str> {
        let mut done = self.calls.iter().filter(|call| {
            self.agent.is_some() && call.result().is_some_and(ToolResult::succeeded)
        });
        done.find_map(|call| call.asked.name.strip_prefix(HANDOFF_PREFIX))
    }
}

impl Approval {
    /// As callers see it.
    pub fn to_json(&self, Call { asked, .. }: &Call) -> Value {
        let mut entry =
            json!({"approval_id": self.id, "tool_name": asked.name, "arguments": asked.arguments});
        if !self.roles.is_empty() {
            entry["roles"] = json!(self.roles);
        }
        entry
    }
}

impl Call {
    pub const UNKNOWN_OUTCOME: &str = "Error: this call was interrupted and its outcome is unknown. \
        It may have taken effect, so do not repeat it; check its effect or tell the user.";

    pub fn result(&self) -> Option<&ToolResult> {
        self.finished.as_ref().map(|(_, result)| result)
    }

    /// What the model is told. Providers refuse a call without a result, so every call has one.
    pub fn output(&self) -> &str {
        match (self.result(), self.started) {
            (Some(result), _) => &result.text,
            (None, Some(_)) => Self::UNKNOWN_OUTCOME,
            (None, None) => "Error: this call was not run, because its turn ended first.",
        }
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.approval.as_ref()?.decision.as_ref()
    }
}

impl Run {
    /// What it knows of its caller's word: the session's pairs, then its message's, then its own.
    pub fn metadata(&self) -> Pairs {
        let own = &self.request.metadata;
        let pairs = self.session_metadata.iter().chain(&own.message).chain(&own.run);
        pairs.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        std::iter::once(&self.main).chain(&self.side_threads)
    }

    /// `None` for a delegate that has taken no step yet.
    pub fn thread(&self, name: &ThreadName) -> Option<&Thread> {
        self.threads().find(|thread| thread.name == *name)
    }

    pub fn steps(&self, thread: &ThreadName) -> &[Step] {
        self.thread(thread).map_or(&[], |thread| &thread.steps)
    }

    /// The text of the thread's last step; empty if it has taken none.
    pub fn last_text(&self, thread: &ThreadName) -> &str {
        self.steps(thread).last().map_or("", |step| &step.text)
    }

    /// The calls of every thread.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.threads().flat_map(|thread| &thread.steps).flat_map(|step| &step.calls)
    }

    /// The calls that the run still owes a result, those of delegates at work included.
    pub fn open_calls(&self) -> Vec<&Call> {
        let (mut open, mut threads) = (Vec::new(), vec![ThreadName::MAIN.clone()]);
        threads.extend(self.speeches.len().checked_sub(1).map(ThreadName::speech));
        while let Some(thread) = threads.pop().filter(|_| !self.has_ended()) {
            for (at, call) in self.unanswered(&thread) {
                threads.push(at.delegate_thread());
                open.push(call);
            }
        }
        open
    }

    /// The calls of `thread` that have no result. Only its last step can have any.
    pub fn unanswered(&self, thread: &ThreadName) -> Vec<(CallRef, &Call)> {
        let Some((step, last)) = self.steps(thread).iter().enumerate().next_back() else {
            return Vec::new();
        };
        let calls = last.calls.iter().enumerate().filter(|(_, call)| call.finished.is_none());
        calls.map(|(index, call)| (CallRef { thread: thread.clone(), step, index }, call)).collect()
    }

    pub fn call(&self, at: &CallRef) -> Option<&Call> {
        self.steps(&at.thread).get(at.step)?.calls.get(at.index)
    }

    /// The call that asked for the approval `id`.
    pub fn call_with_approval(&self, id: &str) -> Option<(&Call, &Approval)> {
        self.calls().find_map(|call| {
            Some((call, call.approval.as_deref().filter(|approval| approval.id == id)?))
        })
    }

    pub fn undecided_approvals(&self) -> impl Iterator<Item = (&Call, &Approval)> {
        let asked = self
            .open_calls()
            .into_iter()
            .filter_map(|call| Some((call, call.approval.as_deref()?)));
        asked.filter(|(_, approval)| approval.decision.is_none())
    }

    pub fn usage(&self) -> Usage {
        self.threads().map(|thread| thread.usage).sum()
    }

    /// The steps that a caller is shown, in order, each with the round of its speech if it has one.
    pub fn shown_steps(&self) -> impl Iterator<Item = (&Step, Option<usize>)> {
        let spoken = |round| {
            self.steps(&ThreadName::speech(round)).iter().map(move |step| (step, Some(round)))
        };
        (0..self.speeches.len())
            .flat_map(spoken)
            .chain(self.main.steps.iter().map(|step| (step, None)))
    }

    /// Each speaker of a group chat with what it said.
    pub fn said(&self) -> impl Iterator<Item = (&str, &str)> {
        let text = |round| self.last_text(&ThreadName::speech(round));
        self.speeches
            .iter()
            .enumerate()
            .map(move |(round, speech)| (speech.agent.as_str(), text(round)))
    }

    /// The agent whose routes its approvals are decided at.
    pub fn approving_agent<'a>(&'a self, own: &'a str) -> &'a str {
        self.request.workflow.as_ref().map_or(own, |workflow| &workflow.agent)
    }

    /// The agent's last message.
    pub fn response(&self) -> &str {
        self.last_text(ThreadName::MAIN)
    }

    pub fn status(&self) -> &'static str {
        match &self.state {
            RunState::Queued => "queued",
            RunState::Running { .. } | RunState::Decided => "running",
            RunState::Parked => "waiting_approval",
            RunState::Ended(Ending::Completed) => "completed",
            RunState::Ended(Ending::LimitReached) => "limit_reached",
            RunState::Ended(Ending::Cancelled) => "cancelled",
            RunState::Ended(Ending::Failed { .. }) => "failed",
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, RunState::Ended(_))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, RunState::Ended(Ending::Failed { .. }))
    }

    /// Nothing more happens to it without a new request.
    pub fn is_at_rest(&self) -> bool {
        self.has_ended() || self.state == RunState::Parked
    }

    pub fn is_held_by(&self, claimant: &str) -> bool {
        matches!(&self.state, RunState::Running { holder } if holder == claimant)
    }

    /// A prompt that failed before any step is left out, lest it fail every later turn too.
    pub fn is_in_conversation(&self) -> bool {
        !(self.has_failed() && self.shown_steps().next().is_none())
    }

    pub(super) fn thread_mut(&mut self, name: ThreadName) -> &mut Thread {
        if name.is_main() {
            return &mut self.main;
        }
        let index =
            self.side_threads.iter().position(|thread| thread.name == name).unwrap_or_else(|| {
                self.side_threads.push(Thread { name, ..Thread::default() });
                self.side_threads.len() - 1
            });
        &mut self.side_threads[index]
    }

    pub(super) fn call_mut(&mut self, at: CallRef) -> Option<&mut Call> {
        self.thread_mut(at.thread).steps.get_mut(at.step)?.calls.get_mut(at.index)
    }

    pub(super) fn approval_mut(&mut self, id: &str) -> Option<&mut Approval> {
        let threads = std::iter::once(&mut self.main).chain(&mut self.side_threads);
        let calls = threads.flat_map(|thread| &mut thread.steps).flat_map(|step| &mut step.calls);
        calls.filter_map(|call| call.approval.as_deref_mut()).find(|approval| approval.id == id)
    }

    pub(super) fn enter(&mut self, state: RunState, event: EventId) {
        (self.state, self.state_event) = (state, event);
        self.background &= !self.is_at_rest();
    }
}
