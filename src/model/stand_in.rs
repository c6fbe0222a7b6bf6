//! What answers on a laptop with no provider set, so that an app's wiring can be tried offline.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Fragment, Model, ModelError, Question};
use crate::app::ModelName;
use crate::session::{Item, Reply, ToolCall, random_id};

const NAME: &str = "stand-in";
const NOTICE: &str = "[offline stand-in, not a language model]";

pub struct StandIn;

impl Model for StandIn {
    fn resolve<'a>(&self, _: Option<&'a ModelName>) -> Result<&'a str, ModelError> {
        Ok(NAME)
    }

    fn ask(self: Arc<Self>, question: Question) -> BoxFuture<'static, Result<Reply, ModelError>> {
        let mut reply = Reply { model: NAME.into(), ..Reply::default() };
        match question.items.last() {
            Some(Item::Step { step, .. }) => {
                let results = step
                    .calls
                    .iter()
                    .map(|call| format!("{} returned: {}", call.asked.name, call.output()));
                reply.text = format!("{NOTICE} {}", results.collect::<Vec<_>>().join("\n"));
            }
            Some(Item::User { text: prompt, .. } | Item::Summary(prompt)) => {
                reply.calls =
                    prompt.lines().filter(|_| question.may_call).filter_map(tool_call).collect();
                if reply.calls.is_empty() {
                    reply.text = format!("{NOTICE} You said: {prompt}");
                }
            }
            Some(Item::Cancelled) | None => {}
        }
        if let Some(listener) = &question.listener {
            reply.text.split_inclusive(' ').for_each(|word| listener(Fragment::Answer(word)));
        }
        std::future::ready(Ok(reply)).boxed()
    }

    fn describe(&self) -> String {
        "an offline stand-in, not a language model: it echoes, and `/tool NAME {json}` calls a tool. \
        For a real one set OPENAI_API_KEY, AZURE_OPENAI_ENDPOINT or FOUNDRY_PROJECT_ENDPOINT"
            .into()
    }
}

fn tool_call(line: &str) -> Option<ToolCall> {
    let rest = line.trim().strip_prefix("/tool ")?.trim_start();
    let (name, arguments) = rest.split_at(rest.find([' ', '{']).unwrap_or(rest.len()));
    let arguments = if arguments.is_empty() { "{}" } else { arguments.trim() };
    Some(ToolCall {
        id: format!("call_{}", random_id()),
        name: name.into(),
        arguments: arguments.into(),
    })
}
