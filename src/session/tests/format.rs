//! The log as bytes, cut and damaged in every place.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::*;

fn append(log: &mut Vec<u8>, replica: &mut Replica<Session>, events: Vec<Event>) {
    let pending = replica.encode(events).unwrap();
    log.extend(&pending.bytes);
    replica.appended(pending).unwrap();
}

fn set_state(value: Value) -> Vec<Event> {
    vec![Event::StateChanged { state: Map::from_iter([("value".to_owned(), value)]), task: None }]
}

fn any_events(rng: &mut Rng) -> Vec<Event> {
    match rng.u8(..4) {
        0 => Vec::new(),
        1 => set_state(json!([-rng.f64(), rng.f64() * 1e-30, rng.bool(), null, any_text(rng, 8)])),
        _ => turn(&any_text(rng, 20)),
    }
}

/// A log, and after each append its length and its session.
fn any_log(rng: &mut Rng) -> (Vec<u8>, Vec<(usize, Session)>) {
    let (mut log, mut replica, mut marks) = (Vec::new(), Replica::default(), Vec::new());
    for _ in 0..rng.usize(1..5) {
        append(&mut log, &mut replica, any_events(rng));
        marks.push((log.len(), replica.state.clone()));
    }
    (log, marks)
}

#[test]
fn a_log_cut_at_any_byte_loses_no_earlier_append_and_takes_the_next() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..8 {
        let (whole, marks) = any_log(&mut rng);
        for cut in 0..=whole.len() {
            let mut log = whole[..cut].to_vec();
            let mut replica = folded(&log).unwrap();
            // A line that lacks only its newline is whole.
            let kept = marks.iter().rfind(|(end, _)| *end <= cut + 1).map(|(_, session)| session);
            let kept = kept.cloned().unwrap_or_default();
            assert_eq!((&replica.state.runs, &replica.state.state), (&kept.runs, &kept.state));

            append(&mut log, &mut replica, turn("next"));
            assert_eq!(prompts(&replica.state), [prompts(&kept), vec!["next".into()]].concat());
            assert_eq!(folded(&log).unwrap().state, replica.state);
        }
    }
}

#[test]
fn writers_that_keep_crashing_lose_nothing_that_was_acknowledged() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..100 {
        let (mut log, mut acknowledged) = (Vec::new(), Vec::new());
        for number in 0..8 {
            let prompt = format!("{number}{}", any_text(&mut rng, 10));
            let bytes = folded(&log).unwrap().encode(turn(&prompt)).unwrap().bytes;
            if rng.bool() {
                log.extend(&bytes[..rng.usize(..bytes.len() - 1)]);
            } else {
                log.extend(&bytes);
                acknowledged.push(prompt);
            }
        }
        assert_eq!(prompts(&folded(&log).unwrap().state), acknowledged);
    }
}

#[test]
fn folding_in_any_pieces_equals_folding_whole() {
    let mut rng = Rng::with_seed(3);
    for round in 0..200 {
        let log = if round % 10 == 0 { SAMPLE.into() } else { any_log(&mut rng).0 };
        let (mut replica, mut end, longest) = (Replica::<Session>::default(), 0, rng.usize(1..400));
        while end < log.len() {
            end = log.len().min(end + rng.usize(..=longest));
            let tail = &log[replica.read_from() as usize..end];
            assert!(replica.continues_in(tail));
            replica.fold(tail, None).unwrap();
        }
        assert_eq!(replica.state, folded(&log).unwrap().state);
    }
}

#[test]
fn a_line_that_is_lost_doubled_or_moved_is_refused() {
    let lines: Vec<_> = SAMPLE.lines().filter(|line| line.ends_with('}')).collect();
    for at in 0..lines.len() - 1 {
        let (mut lost, mut doubled, mut moved) = (lines.clone(), lines.clone(), lines.clone());
        lost.remove(at);
        doubled.insert(at, lines[at]);
        moved.swap(at, at + 1);
        for log in [lost, doubled, moved] {
            assert!(matches!(folded(log.join("\n").as_bytes()), Err(LogError::Unreadable(_))));
        }
    }
}

#[test]
fn a_damaged_byte_is_refused_in_any_line_even_the_last() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..5 {
        let (whole, _) = any_log(&mut rng);
        for at in 0..whole.len() {
            let mut log = whole.clone();
            log[at] = 1;
            assert!(matches!(folded(&log), Err(LogError::Unreadable(_))), "byte {at}");
        }
    }
}

#[test]
fn zeros_that_a_power_cut_left_at_the_end_are_a_remnant() {
    let (mut log, mut replica) = (Vec::new(), Replica::default());
    append(&mut log, &mut replica, turn("one"));
    log.extend(b"{\"n\":2,\"at\0\0\0\0");
    let mut replica = folded(&log).unwrap();
    append(&mut log, &mut replica, turn("two"));
    assert_eq!(prompts(&folded(&log).unwrap().state), ["one", "two"]);
}

#[test]
fn a_log_saved_by_an_editor_reads_as_it_did() {
    let runs = |log: &str| folded(log.as_bytes()).unwrap().state.runs;
    for saved in [SAMPLE.replace('\n', "\r\n"), SAMPLE.replace('\n', "\n\n"), SAMPLE.trim().into()]
    {
        assert_eq!(runs(&saved), runs(SAMPLE));
    }
}

#[test]
fn what_a_newer_release_wrote_is_refused() {
    let refusal = |from, to| folded(SAMPLE.replace(from, to).as_bytes()).unwrap_err().to_string();
    assert_eq!(
        refusal("\"agenthost_session\":1", "\"agenthost_session\":2"),
        "the log cannot be read: it was written by a newer release"
    );
    assert_eq!(
        refusal("session_closed", "session_archived"),
        "the log cannot be read: it holds an entry that this release does not know"
    );
}

#[test]
fn any_state_that_is_accepted_can_be_read_back() {
    let (mut value, mut deepest) = (json!(1), 0);
    for depth in 1..140 {
        let state = Map::from_iter([("value".to_owned(), value.clone())]);
        if crate::json::storable(&state, MAX_STATE_BYTES).is_ok() {
            let mut log = Vec::new();
            append(&mut log, &mut Replica::default(), set_state(value.clone()));
            assert_eq!(folded(&log).unwrap().state.state, state);
            deepest = depth;
        }
        value = json!([value]);
    }
    assert_eq!(deepest, 64);
}

#[test]
fn a_log_is_full_before_its_blob_is() {
    let at = |lines, bytes| {
        let mut session = Session::default();
        (session.lines, session.bytes) = (lines, bytes);
        (session.is_full(), session.is_overfull())
    };
    assert_eq!(at(47_999, 1000), (false, false));
    assert_eq!(at(48_000, 1000), (true, false));
    assert_eq!(at(49_500, 1000), (true, true));
    assert_eq!(at(10, 128 << 20), (true, false));
}
