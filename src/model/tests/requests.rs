//! What a provider is sent, as a server on loopback sees it.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use parking_lot::Mutex;

use super::*;
use crate::net::Net;
use crate::session::{Call, Outcome, Step, ToolResult};

const CHAT: (&str, &str) = ("AGENTHOST_MODEL_API", "chat_completions");
const EFFORT: (&str, &str) = ("AZURE_FUNCTIONS_AGENTS_REASONING_EFFORT", "low");
const SUMMARY: (&str, &str) = ("AZURE_FUNCTIONS_AGENTS_REASONING_SUMMARY", "auto");
const NOTES: &str = "Summary of the earlier part of this conversation:\n\nNotes.";
static PARAMETERS: std::sync::LazyLock<Value> =
    std::sync::LazyLock::new(|| json!({"type": "object"}));

struct Server {
    model: Arc<dyn Model>,
    bodies: Arc<Mutex<Vec<Value>>>,
}

impl Server {
    /// `refusal` gives the message of a 400, or `None` for an answer in both wire formats at once.
    async fn start(settings: &[(&str, &str)], refusal: fn(&Value) -> Option<&'static str>) -> Self {
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let seen = bodies.clone();
        let answer = move |Json(body): Json<Value>| {
            let reply = match refusal(&body) {
                Some(text) => (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": text}}))),
                None => (StatusCode::OK, Json(json!({"output": [], "choices": [{"message": {}}]}))),
            };
            seen.lock().push(body);
            std::future::ready(reply)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let provider = [("OPENAI_API_KEY", "key"), ("OPENAI_BASE_URL", &url)];
        let settings: Settings = provider.iter().chain(settings).copied().collect();
        let identities = Arc::new(Identities::new(&settings, Net::default()));
        Self { model: from_settings(&settings, &identities, Fallback::Refuse), bodies }
    }

    /// The bodies that `question` took, and whether it was answered.
    async fn ask(&self, question: Question<'_>) -> (Vec<Value>, bool) {
        let is_answered = self.model.clone().ask(question).await.is_ok();
        (std::mem::take(&mut self.bodies.lock()), is_answered)
    }

    /// Whether each of those bodies asked for encrypted reasoning.
    async fn includes(&self, question: Question<'_>) -> (Vec<bool>, bool) {
        let (bodies, is_answered) = self.ask(question).await;
        (bodies.iter().map(|body| body.get("include").is_some()).collect(), is_answered)
    }
}

async fn body(settings: &[(&str, &str)], question: Question<'_>) -> Value {
    let (bodies, is_answered) = Server::start(settings, |_| None).await.ask(question).await;
    assert_eq!((bodies.len(), is_answered), (1, true));
    bodies[0].clone()
}

fn user(text: &str) -> Item<'_> {
    Item::User { text, run: "", first_step: 0 }
}

fn plain(prompt: &str) -> Question<'_> {
    Question {
        model: None,
        instructions: "",
        items: vec![user(prompt)],
        tools: Vec::new(),
        may_call: true,
        max_output_tokens: None,
        tuned: false,
        deadline: Instant::now() + Duration::from_secs(60),
        listener: None,
    }
}

fn with_tools(prompt: &str) -> Question<'_> {
    let tools = vec![ToolSchema { name: "look", description: "Looks.", parameters: &PARAMETERS }];
    Question { tools, ..plain(prompt) }
}

/// An earlier turn's answer, and a step with a finished call and an interrupted one.
fn steps() -> [Step; 2] {
    let begun = |asked, finished| Call {
        asked,
        approval: None,
        started: Some(1),
        finished,
        started_at: None,
        duration_ms: None,
        was_in_doubt: false,
    };
    let step = |text: &str, calls| Step {
        agent: None,
        event: 1,
        created_at: Default::default(),
        model: "gpt-5".into(),
        text: text.into(),
        reasoning: vec![reasoning()],
        calls,
        usage: Default::default(),
        limited: false,
    };
    let found = Some((2, ToolResult::new(Outcome::Succeeded, "found")));
    let calls = vec![begun(call("c1", "look", "{}"), found), begun(call("c2", "look", "{"), None)];
    [step("Hello.", Vec::new()), step("", calls)]
}

fn full<'a>(model: &'a ModelName, [earlier, present]: &'a [Step; 2]) -> Question<'a> {
    Question {
        model: Some(model),
        instructions: "Be brief.",
        items: vec![
            Item::Summary("Notes."),
            user("Hi"),
            Item::Step { step: earlier, with_reasoning: false },
            user("Look"),
            Item::Step { step: present, with_reasoning: true },
        ],
        max_output_tokens: Some(99),
        tuned: true,
        listener: Some(Arc::new(|_| ())),
        ..with_tools("")
    }
}

fn said(role: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})
}

#[tokio::test]
async fn a_plain_question_sends_nothing_that_a_model_could_refuse() {
    assert_eq!(
        body(&[EFFORT, SUMMARY], plain("Hi")).await,
        json!({"model": "gpt-4o-mini", "store": false, "stream": false, "input": [said("user", "Hi")]})
    );
    assert_eq!(
        body(&[CHAT, EFFORT], plain("Hi")).await,
        json!({"model": "gpt-4o-mini", "stream": false, "messages": [{"role": "user", "content": "Hi"}]})
    );
}

#[tokio::test]
async fn reasoning_goes_back_only_to_the_model_that_gave_it() {
    let sent = body(&[], full(&ModelName::Named("another".into()), &steps())).await;
    let kinds: Vec<_> = sent["input"].as_array().unwrap().iter().map(|it| &it["type"]).collect();
    assert!(kinds.contains(&&json!("function_call")) && !kinds.contains(&&json!("reasoning")));
}

#[tokio::test]
async fn a_full_question_as_responses() {
    let hello = json!([{"type": "output_text", "text": "Hello.", "annotations": []}]);
    assert_eq!(
        body(&[EFFORT, SUMMARY], full(&ModelName::Named("gpt-5".into()), &steps())).await,
        json!({
            "model": "gpt-5", "store": false, "stream": true,
            "input": [
                said("system", "Be brief."),
                said("user", NOTES),
                said("user", "Hi"),
                {"type": "message", "role": "assistant", "content": hello},
                said("user", "Look"),
                {"type": "reasoning", "id": "rs_1", "summary": reasoning().summary, "encrypted_content": "sealed"},
                {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"},
                {"type": "function_call", "call_id": "c2", "name": "look", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c1", "output": "found"},
                {"type": "function_call_output", "call_id": "c2", "output": Call::UNKNOWN_OUTCOME},
            ],
            "tools": [{"type": "function", "name": "look", "description": "Looks.", "parameters": *PARAMETERS, "strict": false}],
            "tool_choice": "auto",
            "max_output_tokens": 99,
            "reasoning": {"effort": "low", "summary": "auto"},
            "include": ["reasoning.encrypted_content"],
        })
    );
}

#[tokio::test]
async fn a_full_question_as_chat_completions() {
    let sent = |id, arguments| json!({"type": "function", "id": id, "function": {"name": "look", "arguments": arguments}});
    assert_eq!(
        body(&[CHAT, EFFORT, SUMMARY], full(&ModelName::Named("gpt-5".into()), &steps())).await,
        json!({
            "model": "gpt-5", "stream": true, "stream_options": {"include_usage": true},
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": NOTES},
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": "Hello."},
                {"role": "user", "content": "Look"},
                {"role": "assistant", "content": null, "tool_calls": [sent("c1", "{}"), sent("c2", "{}")]},
                {"role": "tool", "tool_call_id": "c1", "content": "found"},
                {"role": "tool", "tool_call_id": "c2", "content": Call::UNKNOWN_OUTCOME},
            ],
            "tools": [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": *PARAMETERS}}],
            "tool_choice": "auto",
            "max_completion_tokens": 99,
            "reasoning_effort": "low",
        })
    );
}

#[tokio::test]
async fn tools_that_may_not_be_called_are_still_shown() {
    for settings in [&[][..], &[CHAT]] {
        let body = body(settings, Question { may_call: false, ..with_tools("Hi") }).await;
        assert_eq!((&body["tool_choice"], body["tools"].is_array()), (&json!("none"), true));
    }
}

#[tokio::test]
async fn a_model_that_refuses_include_is_asked_without_it_from_then_on() {
    let server = Server::start(&[], |body| {
        (body["model"] == "gpt-4o-mini" && body.get("include").is_some())
            .then_some("Encrypted content is not supported with this model.")
    })
    .await;
    let other = ModelName::Named("gpt-5".into());

    assert_eq!(server.includes(with_tools("Hi")).await, (vec![true, false], true));
    assert_eq!(server.includes(with_tools("Hi")).await, (vec![false], true));
    let question = Question { model: Some(&other), ..with_tools("Hi") };
    assert_eq!(server.includes(question).await, (vec![true], true));
}

#[tokio::test]
async fn another_refusal_with_such_words_costs_no_later_run_its_reasoning() {
    let server = Server::start(&[], |body| {
        (body["input"][0] == said("user", "Bad"))
            .then_some("The encrypted content of item rs_1 could not be verified.")
    })
    .await;

    assert_eq!(server.includes(with_tools("Bad")).await, (vec![true, false], false));
    assert_eq!(server.includes(with_tools("Hi")).await, (vec![true], true));
}
