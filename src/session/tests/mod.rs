mod format;
mod metadata;
mod sample;
mod stores;

use super::format::Replica;
use super::*;

/// Every kind of event and every field, as version 1 writes them.
const SAMPLE: &str = include_str!("../../../tests/samples/session-v1.jsonl");

fn folded(log: &[u8]) -> Result<Replica<Session>, LogError> {
    let mut replica = Replica::default();
    replica.fold(log, None).map(|_| replica)
}

/// A whole turn, in one append.
fn turn(prompt: &str) -> Vec<Event> {
    let (run, request) = (random_id(), Request { prompt: prompt.into(), ..Request::default() });
    let started = Event::RunStarted { run: run.clone(), holder: Some("test".into()), request };
    vec![started, Event::RunEnded { run, ending: Ending::Completed }]
}

fn prompts(session: &Session) -> Vec<String> {
    session.runs.iter().map(|run| run.request.prompt.clone()).collect()
}

fn any_text(rng: &mut fastrand::Rng, most: usize) -> String {
    let alphabet: Vec<_> = "aZ9 \"\\\n\r\0{}[],:é\u{2028}😀".chars().collect();
    (0..rng.usize(..=most)).map(|_| *rng.choice(&alphabet).unwrap()).collect()
}
