//! What a log records. These types are the stored format: add to them, but change nothing.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::metadata::{Changes, Metadata};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// With a `holder` it claims the session; without one the run is queued.
    RunStarted {
        run: String,
        #[serde(default, skip_serializing_if = "is_default")]
        holder: Option<String>,
        request: Request,
    },
    /// Claims a run that was queued, parked, failed or left by its holder; or queues it again.
    RunResumed {
        run: String,
        #[serde(default, skip_serializing_if = "is_default")]
        holder: Option<String>,
    },
    ModelReplied {
        run: String,
        #[serde(default, skip_serializing_if = "is_default")]
        thread: ThreadName,
        reply: Reply,
    },
    ToolStarted {
        run: String,
        call: CallRef,
    },
    ToolFinished {
        run: String,
        call: CallRef,
        result: ToolResult,
    },
    ApprovalRequested {
        run: String,
        call: CallRef,
        approval: String,
        /// Those who may decide; when empty, the session's owner.
        #[serde(default, skip_serializing_if = "is_default")]
        roles: Vec<String>,
    },
    ApprovalDecided {
        run: String,
        approval: String,
        decision: Decision,
    },
    /// Frees the session's claim while the run waits for a decision.
    RunParked {
        run: String,
    },
    /// `summary` stands for all that `thread` held before `cut`.
    Compacted {
        run: String,
        #[serde(default, skip_serializing_if = "is_default")]
        thread: ThreadName,
        cut: Cut,
        summary: String,
        usage: Usage,
    },
    RunEnded {
        run: String,
        ending: Ending,
    },
    /// `run` was the session's last turn.
    SessionClosed {
        run: String,
    },
    MetadataChanged {
        changes: Changes,
    },
    /// A tool's change is in the same append as its result.
    StateChanged {
        state: Map<String, Value>,
        /// The key of the workflow task that made it, whose result is in another log.
        #[serde(default, skip_serializing_if = "is_default")]
        task: Option<String>,
    },
    /// Begins the next speech of a group chat.
    SpeakerChosen {
        run: String,
        agent: String,
        part: Part,
    },
}

impl Event {
    pub fn run(&self) -> Option<&str> {
        match self {
            Self::RunStarted { run, .. }
            | Self::RunResumed { run, .. }
            | Self::ModelReplied { run, .. }
            | Self::ToolStarted { run, .. }
            | Self::ToolFinished { run, .. }
            | Self::ApprovalRequested { run, .. }
            | Self::ApprovalDecided { run, .. }
            | Self::SpeakerChosen { run, .. }
            | Self::RunParked { run }
            | Self::Compacted { run, .. }
            | Self::RunEnded { run, .. }
            | Self::SessionClosed { run } => Some(run),
            Self::MetadataChanged { .. } | Self::StateChanged { .. } => None,
        }
    }
}

/// All that is needed to carry a run out, on any instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub prompt: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<RetryKey>,
    /// The run goes on as this user, whoever resumes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<User>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: Metadata,
    /// The workflow whose task this is. Its agent's guards bind the run too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workflow: Option<WorkflowRef>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkflowRef {
    pub agent: String,
    pub id: String,
}

/// What is known, as a speech begins, of its place in the team's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Aside,
    /// It is the answer if the moderator finishes after it.
    Candidate,
    Answer,
}

/// A caller whose identity has been verified.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub roles: Vec<String>,
}

impl User {
    pub fn has_any(&self, roles: &[String]) -> bool {
        roles.iter().any(|role| self.roles.contains(role))
    }
}

/// What a repeat of a request, or a redelivery of an event, finds its run by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryKey {
    /// A digest of the idempotency key or of the delivery's identity.
    pub id: String,
    /// A digest of what was asked; empty for a delivery, whose payload counts its attempts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: String,
}

/// One line of model steps in a run: empty for the agent's own; else a delegate's, a speaker's
/// or a moderator's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadName(String);

impl ThreadName {
    pub const MAIN: &Self = &Self(String::new());

    pub fn speech(round: usize) -> Self {
        Self(format!("speech{round}"))
    }

    pub fn moderation(round: usize) -> Self {
        Self(format!("moderation{round}"))
    }

    pub fn is_delegate(&self) -> bool {
        self.0.contains('/')
    }

    pub fn is_speech(&self) -> bool {
        self.0.starts_with("speech") && !self.is_delegate()
    }

    pub fn is_moderation(&self) -> bool {
        self.0.starts_with("moderation")
    }

    pub fn is_main(&self) -> bool {
        self.0.is_empty()
    }
}

/// A call by its position, since providers may repeat or omit their own ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallRef {
    #[serde(default, skip_serializing_if = "is_default")]
    pub thread: ThreadName,
    pub step: usize,
    pub index: usize,
}

impl CallRef {
    /// The thread of the delegate that this call runs.
    pub fn delegate_thread(&self) -> ThreadName {
        ThreadName(self.to_string())
    }
}

impl std::fmt::Display for CallRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}.{}", self.thread.0, self.step, self.index)
    }
}

/// One answer of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Whose it is, in a team's run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// As it was asked for.
    pub model: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: Vec<Reasoning>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    /// A limit cut the answer short, or kept the tools from the model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limited: bool,
}

/// Opaque to us. The provider needs it back to go on thinking after a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    pub id: String,
    pub summary: Vec<Value>,
    pub encrypted_content: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, valid or not.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// What the model is told.
    pub text: String,
    pub outcome: Outcome,
}

impl ToolResult {
    pub fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self { text: text.into(), outcome }
    }

    pub fn succeeded(&self) -> bool {
        self.outcome == Outcome::Succeeded
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    /// The call began, and nobody saw it end.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub approve: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    pub by: String,
}

/// A place in a conversation: before step `step` of `run`, whose prompt is always kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    pub run: String,
    pub step: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Ending {
    Completed,
    LimitReached,
    Cancelled,
    /// The only ending that a retry goes on from. Both texts are safe to show the caller.
    Failed {
        code: String,
        error: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    /// As callers see it.
    pub fn to_json(self) -> Value {
        let Self { input_tokens, output_tokens } = self;
        serde_json::json!({"input_tokens": input_tokens, "output_tokens": output_tokens,
            "total_tokens": self.total_tokens()})
    }

    pub fn total_tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut sum, part| {
            sum += part;
            sum
        })
    }
}
