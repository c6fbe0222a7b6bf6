//! The Responses API.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::error::Fault;
use super::wire::{self, Reader, Relay, WireUsage, or_default};
use super::{Fragment, Question, ToolSchema};
use crate::session::{Item, Reasoning, Reply, ToolCall};

/// With `store: false`, this is the only way for reasoning to outlast a tool call.
pub(super) const INCLUDE_REASONING: &[u8] = br#","include":["reasoning.encrypted_content"]}"#;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    store: bool,
    stream: bool,
    input: Vec<Input<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Tuning<'a>>,
}

#[derive(Serialize)]
struct Tuning<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    schema: ToolSchema<'a>,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Input<'a> {
    Message { role: &'a str, content: [Part<'a>; 1] },
    Reasoning(&'a Reasoning),
    FunctionCall { call_id: &'a str, name: Cow<'a, str>, arguments: &'a str },
    FunctionCallOutput { call_id: &'a str, output: &'a str },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: Cow<'a, str> },
    OutputText { text: &'a str, annotations: [(); 0] },
}

pub(super) fn body(
    endpoint: &Endpoint,
    model: &str,
    question: &Question,
) -> serde_json::Result<Vec<u8>> {
    let said = |role, text| Input::Message { role, content: [Part::InputText { text }] };
    let answered = |text| Input::Message {
        role: "assistant",
        content: [Part::OutputText { text, annotations: [] }],
    };
    let mut input = Vec::with_capacity(question.items.len() + 1);
    if !question.instructions.is_empty() {
        input.push(said("system", question.instructions.into()));
    }
    for item in &question.items {
        match *item {
            Item::Summary(text) => {
                input.push(said("user", format!("{}\n\n{text}", wire::SUMMARY_HEADING).into()))
            }
            Item::User { text, .. } => input.push(said("user", text.into())),
            Item::Cancelled => input.push(answered(Item::CANCELLED)),
            Item::Step { step, with_reasoning } => {
                // After a handoff the run may be with another model, which would refuse it.
                if with_reasoning && step.model == model {
                    input.extend(step.reasoning.iter().map(Input::Reasoning));
                }
                if !step.text.is_empty() {
                    input.push(answered(step.text.as_str()));
                }
                input.extend(step.calls.iter().map(|call| {
                    let (name, arguments) = wire::acceptable(&call.asked);
                    Input::FunctionCall { call_id: &call.asked.id, name, arguments }
                }));
                let calls = step.calls.iter();
                input.extend(calls.map(|call| Input::FunctionCallOutput {
                    call_id: &call.asked.id,
                    output: call.output(),
                }));
            }
        }
    }
    let (effort, summary) =
        (endpoint.reasoning_effort.as_deref(), endpoint.reasoning_summary.as_deref());
    serde_json::to_vec(&Body {
        model,
        store: false,
        stream: question.listener.is_some(),
        input,
        tools: question.tools.iter().map(|&schema| Tool { schema, strict: false }).collect(),
        tool_choice: question.tool_choice(),
        max_output_tokens: question.max_output_tokens,
        reasoning: (question.tuned && effort.or(summary).is_some())
            .then_some(Tuning { effort, summary }),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Output>>,
    usage: Option<WireUsage>,
    error: Value,
    incomplete_details: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    r#type: String,
    id: Option<String>,
    call_id: Option<String>,
    name: Option<String>,
    #[serde(deserialize_with = "wire::arguments")]
    arguments: String,
    #[serde(deserialize_with = "or_default")]
    content: Vec<Content>,
    #[serde(deserialize_with = "or_default")]
    summary: Vec<Value>,
    encrypted_content: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    text: Option<String>,
    refusal: Option<String>,
}

/// Its members are read only once the type is known: an unknown event may hold anything in them.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    delta: Option<&'a serde_json::value::RawValue>,
    item: Option<&'a serde_json::value::RawValue>,
    response: Option<&'a serde_json::value::RawValue>,
    error: Option<&'a serde_json::value::RawValue>,
}

fn member<'a, T: Deserialize<'a> + Default>(
    raw: Option<&'a serde_json::value::RawValue>,
) -> Result<T, Fault> {
    raw.map_or(Ok(T::default()), |raw| serde_json::from_str(raw.get()).map_err(wire::unreadable))
}

#[derive(Default)]
pub(super) struct ResponseReader {
    /// For servers whose final event leaves the output out.
    streamed_text: String,
    streamed_items: Vec<Output>,
    last: Option<Response>,
}

impl Reader for ResponseReader {
    fn whole(&mut self, body: &[u8]) -> Result<(), Fault> {
        let response: Response = serde_json::from_slice(body).map_err(wire::unreadable)?;
        if response.output.is_none() && response.error.is_null() {
            return Err(wire::unreadable(serde::de::Error::missing_field("output")));
        }
        self.last = Some(response);
        Ok(())
    }

    fn event(&mut self, data: &str, relay: &mut Relay) -> Result<bool, Fault> {
        if data == "[DONE]" {
            return Ok(true);
        }
        let event: Event = serde_json::from_str(data).map_err(wire::unreadable)?;
        match event.r#type.strip_prefix("response.").unwrap_or(&event.r#type) {
            "output_text.delta" | "refusal.delta" => {
                let text: String = member(event.delta)?;
                relay.send(Fragment::Answer(&text));
                self.streamed_text += &text;
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                relay.send(Fragment::Reasoning(&member::<String>(event.delta)?));
            }
            "output_item.done" => self.streamed_items.push(member(event.item)?),
            kind @ ("completed" | "incomplete" | "failed") => {
                let response =
                    Response { status: Some(kind.to_owned()), ..member(event.response)? };
                // After a bare failure, the cause comes in an error event.
                let is_last = kind != "failed" || !response.error.is_null();
                self.last = Some(response);
                return Ok(is_last);
            }
            kind if kind == "error" || (kind.is_empty() && event.error.is_some()) => {
                return Err(Fault::reported(
                    None,
                    &serde_json::from_str(data).map_err(wire::unreadable)?,
                    None,
                ));
            }
            _ => {}
        }
        Ok(false)
    }

    fn finish(&mut self) -> Result<Reply, Fault> {
        let response = self.last.take().ok_or_else(wire::cut_short)?;
        let mut reply =
            Reply { usage: response.usage.unwrap_or_default().into(), ..Reply::default() };
        match response.status.as_deref().unwrap_or("completed") {
            status if status == "failed" || !response.error.is_null() => {
                return Err(Fault::reported(None, &response.error, None));
            }
            "incomplete" if response.incomplete_details["reason"] == "content_filter" => {
                return Err(wire::filtered());
            }
            "incomplete" => reply.limited = true,
            "completed" => {}
            _ => return Err(wire::cut_short()),
        }
        let output = response.output.filter(|items| !items.is_empty());
        for item in output.unwrap_or_else(|| std::mem::take(&mut self.streamed_items)) {
            match (item.r#type.as_str(), item.id, item.encrypted_content) {
                ("message", ..) => {
                    reply.text.extend(item.content.into_iter().filter_map(|c| c.text.or(c.refusal)))
                }
                ("function_call", id, _) => reply.calls.push(ToolCall {
                    id: item.call_id.or(id).unwrap_or_default(),
                    name: item.name.unwrap_or_default(),
                    arguments: item.arguments,
                }),
                ("reasoning", Some(id), Some(encrypted_content))
                    if !encrypted_content.is_empty() =>
                {
                    reply.reasoning.push(Reasoning {
                        id,
                        summary: item.summary,
                        encrypted_content,
                    });
                }
                _ => {}
            }
        }
        if reply.text.is_empty() {
            reply.text = std::mem::take(&mut self.streamed_text);
        }
        // Reasoning is sent back only to go on after a call.
        if reply.calls.is_empty() {
            reply.reasoning.clear();
        }
        Ok(reply)
    }
}
