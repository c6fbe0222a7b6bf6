//! What the two wire formats share.

use std::collections::HashSet;

use serde::{Deserialize, Deserializer};

use super::error::Fault;
use super::{Fragment, Listener};
use crate::session::{Reply, Usage, random_id};

pub(super) const SUMMARY_HEADING: &str = "Summary of the earlier part of this conversation:";

/// Reads a reply, whole or event by event. Servers differ, so whatever is not needed is ignored.
pub(super) trait Reader: Send {
    fn whole(&mut self, body: &[u8]) -> Result<(), Fault>;

    /// Takes one event's data, and says whether it was the last.
    fn event(&mut self, data: &str, relay: &mut Relay) -> Result<bool, Fault>;

    /// Fails unless the provider said that the reply was complete.
    fn finish(&mut self) -> Result<Reply, Fault>;
}

/// Passes fragments on, and remembers that it did: after that a retry would repeat them.
pub(super) struct Relay {
    pub listener: Option<Listener>,
    pub has_sent: bool,
}

impl Relay {
    pub fn send(&mut self, fragment: Fragment) {
        let (Fragment::Answer(text) | Fragment::Reasoning(text)) = fragment;
        if let Some(listener) = self.listener.as_ref().filter(|_| !text.is_empty()) {
            self.has_sent = true;
            listener(fragment);
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct WireUsage {
    #[serde(deserialize_with = "or_default")]
    input_tokens: u64,
    #[serde(deserialize_with = "or_default")]
    output_tokens: u64,
    #[serde(deserialize_with = "or_default")]
    prompt_tokens: u64,
    #[serde(deserialize_with = "or_default")]
    completion_tokens: u64,
}

impl From<WireUsage> for Usage {
    fn from(wire: WireUsage) -> Self {
        let input_tokens = wire.input_tokens.max(wire.prompt_tokens);
        Self { input_tokens, output_tokens: wire.output_tokens.max(wire.completion_tokens) }
    }
}

/// Null counts as absent.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Arguments are a string of JSON, which some servers send as the JSON itself.
pub(super) fn arguments<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(text) => text,
        serde_json::Value::Null => String::new(),
        other => other.to_string(),
    })
}

pub(super) fn unreadable(error: serde_json::Error) -> Fault {
    Fault::broken("the model's reply is not in the expected format", error.to_string())
}

pub(super) fn cut_short() -> Fault {
    Fault::broken("the model's reply ended before it was complete", "no final event")
}

pub(super) fn filtered() -> Fault {
    let error =
        super::ModelError::Failed("the provider's content filter stopped the answer".into());
    Fault::lasting(error, "content_filter")
}

/// Results are paired with calls by id, so each call needs one of its own.
pub(super) fn with_distinct_ids(mut reply: Reply) -> Reply {
    let mut seen = HashSet::new();
    for call in &mut reply.calls {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            call.id = format!("call_{}", random_id());
        }
    }
    reply
}

impl super::Question<'_> {
    pub(super) fn tool_choice(&self) -> Option<&'static str> {
        (!self.tools.is_empty()).then_some(if self.may_call { "auto" } else { "none" })
    }
}
