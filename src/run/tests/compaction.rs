//! A summary stands for the older part of a conversation, and the log keeps all of it.

use std::sync::Arc;

use super::world::{Fault, World};
use super::*;

/// A world whose session has had this many turns, of about 330 bytes each.
async fn after_turns(keys: &str, turns: usize) -> Arc<World> {
    let world = World::new(keys);
    let instance = world.start();
    for turn in 0..turns {
        instance.answer(&format!("T{turn} | dump a")).await;
    }
    world.asked.lock().clear();
    world
}

#[tokio::test(start_paused = true)]
async fn reported_usage_at_the_threshold_compacts_before_the_next_step() {
    let world = after_turns("sessions: {compact_at_tokens: 600}", 2).await;
    let run = world.start().answer("U").await;

    assert_eq!(world.steps_asked(), ["summary", "U#0"]);
    assert_eq!(world.last_asked().items, ["notes: T0#0 T0#1 T1#0 T1#1", "U"]);
    assert_eq!(run.usage().output_tokens, 2, "the summary is paid for");
    world.start().answer("V").await;
    assert_eq!(world.last_asked().items, ["notes: T0#0 T0#1 T1#0 T1#1", "U", "U#0", "V"]);
    let session = world.session("s").await;
    let answers: Vec<_> = session.runs.iter().map(Run::response).collect();
    assert_eq!(answers, ["T0#1", "T1#1", "U#0", "V#0"]);
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_fails_ahead_of_need_does_not_fail_the_turn() {
    let world = after_turns("sessions: {compact_at_tokens: 600}", 2).await;
    world.strike("model", "summary", Fault::Fail);

    assert_eq!(world.start().answer("U").await.status(), "completed");
    assert_eq!(world.last_asked().items.len(), 7);
}

#[tokio::test(start_paused = true)]
async fn an_overflow_compacts_and_keeps_the_newest_turns_as_they_are() {
    let world = after_turns("", 5).await;
    *world.window.lock() = 1600;
    world.start().answer("U").await;

    let notes = "notes: T0#0 T0#1 T1#0 T1#1 T2#0 T2#1 T3#0 T3#1";
    let step = format!("T4#0 -> did a{}", ".".repeat(300));
    assert_eq!(world.last_asked().items, [notes, "T4 | dump a", &step, "T4#1", "U"]);
}

#[tokio::test(start_paused = true)]
async fn a_history_too_long_for_one_request_is_summarised_in_parts() {
    let world = after_turns("", 20).await;
    *world.window.lock() = 1200;
    assert_eq!(world.start().answer("U").await.status(), "completed");

    assert!(world.steps_asked().iter().filter(|step| *step == "summary").count() > 5);
    let sent = world.last_asked().items.join(" ");
    let missing = (0..20).filter(|turn| !sent.contains(&format!("T{turn}#")));
    assert_eq!(missing.collect::<Vec<_>>(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn one_long_run_is_compacted_between_steps_and_keeps_its_prompt() {
    for script in [
        "T | dump a | dump b | dump c | dump d",
        "U | delegate_helper T / dump a / dump b / dump c / dump d",
    ] {
        let world = World::new("");
        *world.window.lock() = 1200;
        assert_eq!(world.start().answer(script).await.status(), "completed");

        let asked = world.asked.lock().iter().find(|asked| asked.step == "T#4").cloned().unwrap();
        let newest = format!("T#3 -> did d{}", ".".repeat(300));
        let prompt = "T | dump a | dump b | dump c | dump d";
        assert_eq!(asked.items, [prompt, "notes: T#0 T#1 T#2", &newest]);
        assert_eq!(world.begun(), ["a", "b", "c", "d"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_summary_is_not_made_again_after_a_crash() {
    let world = after_turns("sessions: {compact_at_tokens: 600}", 2).await;
    world.strike("model", "U#0", Fault::CrashBefore);
    world.start().crash_in("U").await;
    world.start().answer("U").await;

    assert_eq!(world.steps_asked(), ["summary", "U#0"]);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_can_never_fit_fails_alone() {
    let world = after_turns("", 1).await;
    *world.window.lock() = 1000;
    let refusal = world.start().chat(&format!("U {}", "x".repeat(2000))).await.unwrap_err();

    assert_eq!(refusal.text, "the conversation is too long for the model");
    world.start().answer("V").await;
    let items = world.last_asked().items;
    assert_eq!([&*items[0], &*items[2], &*items[3]], ["T0 | dump a", "T0#1", "V"]);
}
