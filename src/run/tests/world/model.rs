//! A model that follows the script in its prompt, such as `T1 2 | send a 5 & look b | send c`.
//!
//! The first part is a name, and how many seconds each step takes. Every further part is one step's
//! calls; then comes the answer. The text of each step is `name#number`. A delegate's script has
//! `/` and `+` in place of `|` and `&`. The model is stubborn: told that the outcome of a call with
//! side effects is unknown, it makes that call again.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::json;

use super::Link;
use super::tools::take_time;
use crate::app::ModelName;
use crate::model::{Model, ModelError, Question};
use crate::session::{Call, Item, Outcome, Reply, ToolCall, Usage};

#[derive(Clone, Debug)]
pub struct Asked {
    /// `name#number`, or `summary`.
    pub step: String,
    /// A step is followed by its calls' results, as in `T1#0 -> did a, did b`.
    pub items: Vec<String>,
    pub may_call: bool,
}

pub fn name_of(script: &str) -> &str {
    script.split(' ').next().unwrap()
}

impl Model for Link {
    fn resolve<'a>(&self, _: Option<&'a ModelName>) -> Result<&'a str, ModelError> {
        Ok("scripted")
    }

    fn ask(self: Arc<Self>, question: Question) -> BoxFuture<'static, Result<Reply, ModelError>> {
        let items: Vec<_> = question.items.iter().map(render).collect();
        let bytes: usize = items.iter().map(String::len).sum();
        if bytes > *self.world.window.lock() {
            return std::future::ready(Err(ModelError::TooLong)).boxed();
        }
        let usage = Usage { input_tokens: bytes as u64, output_tokens: 1 };
        let (step, heading, reply) = if question.tools.is_empty() {
            ("summary".to_owned(), "", Reply { text: notes(&items), ..Reply::default() })
        } else {
            let (heading, reply) = follow(&question);
            (reply.text.clone(), heading, reply)
        };
        let asked = Asked { step: step.clone(), items, may_call: question.may_call };
        let heading = heading.to_owned();
        async move {
            let world = self.world.clone();
            let think = async move |_| {
                world.asked.lock().push(asked);
                take_time(&heading).await;
            };
            let answered = self.cross("model", &step, think).await;
            answered.map(|()| Reply { usage, ..reply }).ok_or(ModelError::Failed("no reply".into()))
        }
        .boxed()
    }

    fn describe(&self) -> String {
        "scripted".into()
    }
}

fn render(item: &Item) -> String {
    match item {
        Item::Summary(text) => (*text).to_owned(),
        Item::User { text, .. } => (*text).to_owned(),
        Item::Cancelled => "(cancelled)".into(),
        Item::Step { step, .. } if step.calls.is_empty() => step.text.clone(),
        Item::Step { step, .. } => {
            let outputs: Vec<_> = step.calls.iter().map(Call::output).collect();
            format!("{} -> {}", step.text, outputs.join(", "))
        }
    }
}

/// A summary keeps each word of the form `name#number`, once.
fn notes(items: &[String]) -> String {
    let mut kept = vec!["notes:"];
    for word in items.iter().flat_map(|item| item.split_whitespace()) {
        if word.contains('#') && !kept.contains(&word) {
            kept.push(word);
        }
    }
    kept.join(" ")
}

fn follow<'q>(question: &Question<'q>) -> (&'q str, Reply) {
    let (mut script, mut number, mut last_calls) = ("", 0, &[][..]);
    for item in &question.items {
        match *item {
            Item::User { text, first_step, .. } => {
                (script, number, last_calls) = (text, first_step, &[])
            }
            Item::Step { step, .. } => (number, last_calls) = (number + 1, &step.calls),
            Item::Summary(_) | Item::Cancelled => {}
        }
    }
    let mut parts = script.split(" | ");
    let heading = parts.next().unwrap();
    let planned = parts.nth(number).into_iter().flat_map(|step| step.split(" & ")).map(call);
    let repeated = last_calls.iter().filter(|call| {
        !["look", "tally"].contains(&&*call.asked.name)
            && call.result().is_some_and(|result| result.outcome == Outcome::Unknown)
    });
    let calls = planned.chain(repeated.map(|call| call.asked.clone()));
    let text = format!("{}#{number}", name_of(script));
    (
        heading,
        Reply { text, calls: calls.filter(|_| question.may_call).collect(), ..Reply::default() },
    )
}

fn call(text: &str) -> ToolCall {
    let (name, task) = text.split_once(' ').unwrap_or((text, ""));
    let arguments = if task.starts_with(['{', '[']) {
        task.to_owned()
    } else {
        json!({"task": task.replace(" / ", " | ").replace(" + ", " & ")}).to_string()
    };
    ToolCall { id: "same".into(), name: name.into(), arguments }
}
