//! What the readers make of replies, as providers and their imitators send them.

use fastrand::Rng;
use parking_lot::Mutex;

use super::*;
use crate::model::chat::ChatReader;
use crate::model::error::Fault;
use crate::model::responses::ResponseReader;
use crate::model::wire::{self, Reader, Relay};
use crate::session::Usage;

/// The reply, and the text that a listener was given.
fn stream<R: Reader + Default>(events: &[Value]) -> Result<(Reply, String), Fault> {
    let heard = Arc::new(Mutex::new(String::new()));
    let text = heard.clone();
    let listener: Listener = Arc::new(move |fragment| {
        if let Fragment::Answer(part) = fragment {
            text.lock().push_str(part);
        }
    });
    let (mut reader, mut relay) =
        (R::default(), Relay { listener: Some(listener), has_sent: false });
    for event in events {
        let data = event.as_str().map_or_else(|| event.to_string(), str::to_owned);
        if reader.event(&data, &mut relay)? {
            break;
        }
    }
    Ok((reader.finish()?, heard.lock().clone()))
}

fn whole<R: Reader + Default>(body: &Value) -> Result<Reply, Fault> {
    let mut reader = R::default();
    reader.whole(body.to_string().as_bytes())?;
    reader.finish()
}

fn saying(text: &str) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

fn text_delta(text: &str) -> Value {
    json!({"type": "response.output_text.delta", "delta": text})
}

fn any_text(rng: &mut Rng) -> String {
    let alphabet: Vec<_> = "ab \"\\\n{}é😀".chars().collect();
    (0..rng.u8(..12)).map(|_| *rng.choice(&alphabet).unwrap()).collect()
}

fn any_reply(rng: &mut Rng) -> Reply {
    let calls = (0..rng.u8(..4)).map(|n| call(&format!("c{n}"), "look", &any_text(rng))).collect();
    let usage = Usage { input_tokens: rng.u64(..999), output_tokens: rng.u64(..999) };
    Reply { calls, usage, ..saying(&any_text(rng)) }
}

fn pieces(rng: &mut Rng, text: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    for letter in text.chars() {
        if rng.u8(..3) == 0 {
            pieces.push(String::new());
        }
        pieces.last_mut().unwrap().push(letter);
    }
    pieces
}

/// The last two events are the finish reason and the usage.
fn as_chunks(rng: &mut Rng, reply: &Reply) -> Vec<Value> {
    // Each call has its own index, all have the same, or none has any.
    let numbering = rng.u8(..3);
    let mut lanes = vec![Vec::new(); reply.calls.len() + 1];
    lanes[0].extend(pieces(rng, &reply.text).iter().map(|text| delta(json!({"content": text}))));
    let mut events = Vec::new();
    for (at, call) in reply.calls.iter().enumerate() {
        let index = [Some(at), Some(0), None][usize::from(numbering)];
        let part = |id: Option<&str>, function: Value| {
            delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
        };
        events.push(part(Some(&call.id), json!({"name": call.name})));
        let repeated_id = rng.bool().then_some(call.id.as_str());
        let parts = pieces(rng, &call.arguments).into_iter();
        let parts = parts.map(|text| part(repeated_id, json!({"arguments": text})));
        // Only calls with indexes of their own can interleave.
        if numbering == 0 { lanes[at + 1].extend(parts) } else { events.extend(parts) }
    }
    while lanes.iter().any(|lane| !lane.is_empty()) {
        let at = rng.usize(..lanes.len());
        events.extend((!lanes[at].is_empty()).then(|| lanes[at].remove(0)));
    }
    let Usage { input_tokens, output_tokens } = reply.usage;
    let usage = json!({"prompt_tokens": input_tokens, "completion_tokens": output_tokens});
    events.extend([finish("stop"), json!({"choices": [], "usage": usage})]);
    events
}

fn output(reply: &Reply) -> Vec<Value> {
    let message =
        json!({"type": "message", "content": [{"type": "output_text", "text": reply.text}]});
    let calls = reply.calls.iter().map(|ToolCall { id, name, arguments }| {
        json!({"type": "function_call", "id": "fc", "call_id": id, "name": name, "arguments": arguments})
    });
    [message].into_iter().chain(calls).collect()
}

fn as_events(rng: &mut Rng, reply: &Reply) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"status": "queued"}})];
    events.extend(pieces(rng, &reply.text).iter().map(|text| text_delta(text)));
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    events.extend(output(reply).into_iter().map(done));
    // Some servers leave the output out of the last event.
    let output = rng.choice([json!(output(reply)), json!([]), Value::Null]);
    let response = json!({"output": output, "usage": reply.usage});
    events.push(json!({"type": "response.completed", "response": response}));
    events
}

#[test]
fn any_splitting_of_text_and_calls_gives_the_same_reply() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let reply = any_reply(&mut rng);
        let expected = Ok((reply.clone(), reply.text.clone()));
        assert_eq!(stream::<ChatReader>(&as_chunks(&mut rng, &reply)), expected);
        assert_eq!(stream::<ResponseReader>(&as_events(&mut rng, &reply)), expected);
    }
}

#[test]
fn a_stream_cut_at_any_event_is_never_a_complete_answer() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..60 {
        let reply = any_reply(&mut rng);
        let (chunks, events) = (as_chunks(&mut rng, &reply), as_events(&mut rng, &reply));
        for cut in 0..chunks.len() - 1 {
            assert_eq!(stream::<ChatReader>(&chunks[..cut]), Err(wire::cut_short()));
        }
        for cut in 0..events.len() {
            assert_eq!(stream::<ResponseReader>(&events[..cut]), Err(wire::cut_short()));
            let ended = [&events[..cut], &[json!("[DONE]")]].concat();
            assert_eq!(stream::<ResponseReader>(&ended), Err(wire::cut_short()));
        }
    }
}

#[test]
fn a_body_cut_at_any_byte_is_a_passing_fault() {
    let body =
        json!({"output": output(&saying("Hi")), "choices": [{"message": {"content": "Hi"}}]});
    let bytes = body.to_string().into_bytes();
    for cut in 0..bytes.len() {
        assert!(ChatReader::default().whole(&bytes[..cut]).unwrap_err().passing);
        assert!(ResponseReader::default().whole(&bytes[..cut]).unwrap_err().passing);
    }
    assert_eq!(whole::<ChatReader>(&body), Ok(saying("Hi")));
    assert_eq!(whole::<ResponseReader>(&body), Ok(saying("Hi")));
}

#[test]
fn json_that_is_no_reply_is_not_an_empty_answer() {
    for body in [json!({}), json!({"status": "ok"}), json!({"choices": []}), json!("hello")] {
        assert!(whole::<ChatReader>(&body).is_err(), "{body}");
        assert!(whole::<ResponseReader>(&body).is_err(), "{body}");
    }
    let unfinished = json!({"status": "in_progress", "output": []});
    assert_eq!(whole::<ResponseReader>(&unfinished), Err(wire::cut_short()));
}

#[test]
fn odd_chunks_are_passed_over() {
    let chunks = [
        json!({"choices": [], "prompt_filter_results": [{}]}),
        json!({"choices": null, "usage": null, "error": null}),
        delta(json!({"role": "assistant", "content": null, "tool_calls": null})),
        delta(json!({"reasoning_content": "Hm.", "reasoning": {"effort": 1}})),
        delta(json!({"content": "Hel"})),
        json!({"choices": [{"finish_reason": "", "content_filter_results": {}}]}),
        delta(json!({"refusal": "lo"})),
        json!({"usage": {"prompt_tokens": null}}),
    ];
    for end in [finish("stop"), json!("[DONE]")] {
        let read = stream::<ChatReader>(&[&chunks[..], &[end]].concat());
        assert_eq!(read, Ok((saying("Hello"), "Hello".into())));
    }
}

#[test]
fn unknown_events_and_items_are_passed_over() {
    let events = [
        json!({"type": "response.audio.delta", "delta": {"bytes": [1]}, "item": 7, "error": "x"}),
        json!({}),
        json!({"type": "response.reasoning_summary_text.delta", "delta": "Hm."}),
        text_delta("Hello"),
        json!({"type": "response.output_item.done", "item": {"type": "web_search_call"}}),
        json!({"type": "response.completed", "response": {"usage": null, "error": null}}),
    ];
    assert_eq!(stream::<ResponseReader>(&events), Ok((saying("Hello"), "Hello".into())));
}

#[test]
fn arguments_may_come_as_json_and_calls_without_ids_get_their_own() {
    let asked = json!({"function": {"name": "look", "arguments": {"a": 1}}});
    let body = json!({"choices": [{"message": {"tool_calls": [asked, asked]}}]});
    let mut reply = whole::<ChatReader>(&body).unwrap();
    assert_eq!(reply.calls, vec![call("", "look", "{\"a\":1}"); 2]);

    reply.calls.extend(vec![call("same", "look", "{}"); 2]);
    let ids: Vec<_> = wire::with_distinct_ids(reply).calls.into_iter().map(|c| c.id).collect();
    assert_eq!(ids[2], "same");
    let distinct: std::collections::HashSet<_> = ids.iter().filter(|id| !id.is_empty()).collect();
    assert_eq!(distinct.len(), 4);
}

#[test]
fn reasoning_is_kept_only_if_it_is_encrypted_and_leads_to_a_call() {
    let mut sealed = json!(reasoning());
    sealed["type"] = "reasoning".into();
    let plain =
        json!({"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": null});
    let asked = json!({"type": "function_call", "call_id": "c1", "name": "look"});
    let kept = |output| whole::<ResponseReader>(&json!({"output": output})).unwrap().reasoning;
    assert_eq!(kept(json!([sealed, plain, asked])), [reasoning()]);
    assert_eq!(kept(json!([sealed])), []);
}

#[test]
fn an_answer_that_was_stopped_says_why() {
    let chat = |reason| stream::<ChatReader>(&[delta(json!({"content": "Hel"})), finish(reason)]);
    let responses = |reason| {
        let response = json!({"incomplete_details": {"reason": reason}});
        let last = json!({"type": "response.incomplete", "response": response});
        stream::<ResponseReader>(&[text_delta("Hel"), last])
    };
    let limited = Ok((Reply { limited: true, ..saying("Hel") }, "Hel".into()));
    assert_eq!(chat("length"), limited);
    assert_eq!(responses("max_output_tokens"), limited);
    assert_eq!(chat("content_filter"), Err(wire::filtered()));
    assert_eq!(responses("content_filter"), Err(wire::filtered()));
    assert_eq!(chat("error"), Err(wire::cut_short()));
}

#[test]
fn an_error_inside_a_stream_is_found_in_each_of_its_places() {
    let error = json!({"code": "rate_limit_exceeded", "message": "Slow down."});
    let failed = |error: &Value| json!({"type": "response.failed", "response": {"error": error}});
    let faults = [
        stream::<ChatReader>(&[json!({"error": error})]),
        stream::<ResponseReader>(&[json!({"error": error})]),
        stream::<ResponseReader>(&[failed(&error)]),
        stream::<ResponseReader>(&[failed(&Value::Null), json!({"type": "error", "error": error})]),
        stream::<ResponseReader>(&[json!({"type": "error", "code": "rate_limit_exceeded"})]),
    ];
    for fault in faults {
        assert_eq!(fault.unwrap_err().error, ModelError::RateLimited { retry_after: None });
    }
}
