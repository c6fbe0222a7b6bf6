//! A parked run costs nothing, and goes on from any instance once it is decided.

use super::world::{Fault, World};
use super::*;

#[tokio::test(start_paused = true)]
async fn a_parked_run_writes_nothing_for_days_and_then_goes_on_elsewhere() {
    let (world, script) = (World::new("approval: [pay]"), "T | pay a & send b");
    let parked = world.start().answer(script).await;
    let log = world.disk.lock().bytes(&world.path("s")).to_vec();
    pass(3 * 24 * 3600).await;

    let later = world.start();
    assert_eq!(code(later.chat("U").await), Code::Parked);
    assert_eq!(later.answer(script).await, parked);
    assert_eq!(world.disk.lock().bytes(&world.path("s")), log);

    let approval = later.undecided().await.unwrap().remove(0);
    let run = later.decide(&approval, true).await.unwrap().unwrap().run;
    assert_eq!((run.status(), outputs(&run)), ("completed", vec!["did a", "did b"]));
    assert_eq!(world.begun(), ["a", "b"]);
    assert_eq!(later.undecided().await, Ok(Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn the_first_decision_wins_and_a_refusal_reaches_the_model() {
    let world = World::new("approval: [pay]");
    let (one, other) = (world.start(), world.start());
    one.answer("T | pay a").await;
    let approval = one.undecided().await.unwrap().remove(0);
    let (first, second) = tokio::join!(one.decide(&approval, false), other.decide(&approval, true));

    let refused = "Error: this call was refused and not run. Reason: as agreed";
    assert_eq!(outputs(&first.unwrap().unwrap().run), [refused]);
    assert_eq!(
        second.unwrap_err(),
        Code::AlreadyDecided.because("this call was already refused by ops")
    );
    assert!(world.begun().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_decision_that_comes_while_another_call_runs_is_not_missed() {
    let world = World::new("approval: [pay]");
    let (one, other) = (world.start(), world.start());
    one.answer("T | pay a 3 & pay b").await;
    let approvals = one.undecided().await.unwrap();
    let (first, second) = tokio::join!(one.decide(&approvals[0], true), async {
        pass(1).await;
        other.decide(&approvals[1], true).await
    });

    for decided in [first, second] {
        assert_eq!(outputs(&decided.unwrap().unwrap().run), ["did a", "did b"]);
    }
    assert_eq!(world.begun(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_can_no_longer_be_approved() {
    let world = World::new("approval: [pay]");
    let instance = world.start();
    instance.answer("T | pay a").await;
    let approval = instance.undecided().await.unwrap().remove(0);
    instance.cancel("s").await.unwrap();

    assert_eq!(instance.decide(&approval, true).await.unwrap_err().code, Code::NotRunning);
    assert_eq!(instance.undecided().await, Ok(Vec::new()));
    assert_eq!(instance.answer("U").await.status(), "completed");
    assert!(world.begun().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_slow_listing_hides_no_approval_of_a_run_that_is_resumed_meanwhile() {
    let (world, script) = (World::new("approval: [pay]"), "T | pay a & pay b");
    let instance = world.start();
    instance.answer(script).await;
    let approvals = instance.undecided().await.unwrap();
    world.strike("append", "tool_started", Fault::Fail);
    assert_eq!(code(instance.decide(&approvals[0], true).await.unwrap()), Code::Storage);

    world.strike("read", "sessions/", Fault::StallAfter(5));
    let slow = world.start();
    let (listed, _) = tokio::join!(slow.undecided(), async {
        pass(1).await;
        instance.answer(script).await
    });

    assert_eq!(listed, Ok(Vec::new()));
    assert_eq!(instance.undecided().await.unwrap(), approvals[1..]);
}
