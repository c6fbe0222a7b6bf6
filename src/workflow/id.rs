//! A workflow's id, and the names in the store that follow from it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::session::{Paths, WorkflowRef, digest};

/// 32 hex digits for its session, `-`, and 32 for the call or run that started it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "WorkflowRef", into = "WorkflowRef")]
pub struct WorkflowId {
    pub agent: String,
    group: String,
    own: String,
}

impl WorkflowId {
    pub fn new(agent: &str, session_digest: &str, starter: &str) -> Self {
        Self {
            agent: agent.to_owned(),
            group: group(session_digest),
            own: digest(&[session_digest, starter]),
        }
    }

    pub fn parse(agent: &str, text: &str) -> Option<Self> {
        let is_digest = |text: &str| {
            text.len() == 32 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let is_slug = !agent.is_empty()
            && agent.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let (group, own) = text
            .split_once('-')
            .filter(|(group, own)| is_slug && is_digest(group) && is_digest(own))?;
        Some(Self { agent: agent.to_owned(), group: group.to_owned(), own: own.to_owned() })
    }

    /// From a name of the form `agent/group/own`, with or without a file ending.
    pub fn at(name: &str) -> Option<Self> {
        let (agent, rest) = name.trim_end_matches(".jsonl").split_once('/')?;
        Self::parse(agent, &rest.replace('/', "-"))
    }

    pub fn is_of_session(&self, session_digest: &str) -> bool {
        self.group == group(session_digest)
    }

    pub fn log(&self, paths: &Paths) -> String {
        format!("{}/{}/{}/{}.jsonl", paths.workflows(), self.agent, self.group, self.own)
    }

    /// It exists while the workflow is unfinished, so that a restart or a sweep finds it.
    pub fn active_marker(&self, paths: &Paths) -> String {
        format!("{}/{}/{}/{}", paths.active_workflows(), self.agent, self.group, self.own)
    }
}

/// The part of a name that all workflows of one session share.
pub fn of_session(agent: &str, session_digest: &str) -> String {
    format!("{agent}/{}", group(session_digest))
}

fn group(session_digest: &str) -> String {
    digest(&["workflows", session_digest])
}

impl fmt::Display for WorkflowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.group, self.own)
    }
}

impl From<WorkflowId> for WorkflowRef {
    fn from(id: WorkflowId) -> Self {
        Self { id: id.to_string(), agent: id.agent }
    }
}

impl TryFrom<WorkflowRef> for WorkflowId {
    type Error = &'static str;

    fn try_from(WorkflowRef { agent, id }: WorkflowRef) -> Result<Self, Self::Error> {
        Self::parse(&agent, &id).ok_or("this is no workflow's id")
    }
}
