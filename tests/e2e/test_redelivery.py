"""An event that the host delivers again finds its run."""

import json
from pathlib import Path

import pytest

from support.app import trigger
from support.client import ok, refusal
from support.host import queue_message, timer_tick
from support.mailer import mail
from support.process import eventually

ENVELOPES = Path(__file__).parents[1] / "envelopes"
QUEUE = trigger("queue_trigger", queue_name="work", connection="AzureWebJobsStorage")
BUS = {"connection": "Bus"}
IDENTIFIED = {
    "blob_trigger": {"path": "in/{name}", "connection": "AzureWebJobsStorage"},
    "cosmos_db_trigger": {"database_name": "d", "container_name": "c", "connection": "Cosmos"},
    "event_grid_trigger": {},
    "event_hub_message_trigger": {"event_hub_name": "h", **BUS},
    "kafka_trigger": {"topic": "t", "broker_list": "b"},
    "queue_trigger": QUEUE["args"],
    "service_bus_queue_trigger": {"queue_name": "q", **BUS},
    "service_bus_topic_trigger": {"topic_name": "t", "subscription_name": "s", **BUS},
    "timer_trigger": {"schedule": "0 3 * * *"},
}


def message(script, message_id="m1", delivery=1):
    return queue_message(script.encode(), message_id, delivery)


def test_a_finished_run_is_acknowledged_by_any_instance_with_no_model_call(pair, store, model):
    first, second = pair(trigger=QUEUE)
    ok(first.invoke("main", message("hi")))
    before = store.logs()

    ok(second.invoke("main", message("hi", delivery=2)))

    assert (len(model.requests), store.logs()) == (1, before)


def test_each_type_with_an_identity_runs_once(app, model):
    for kind, args in IDENTIFIED.items():
        app.agent(kind, trigger=trigger(kind, **args))
    first, second = app.handler(), app.handler()

    for number, kind in enumerate(IDENTIFIED, 1):
        envelope = json.loads((ENVELOPES / f"{kind}.json").read_text())
        ok(first.invoke(kind, envelope))
        ok(second.invoke(kind, envelope))
        assert len(model.requests) == number, kind


def test_equal_content_is_never_the_same_event(app, model):
    app.agent(trigger=QUEUE)
    app.agent("other", trigger=trigger("queue_trigger", **QUEUE["args"] | {"queue_name": "more"}))
    app.agent("nightly", trigger=trigger("timer_trigger", schedule="0 3 * * *"))
    host = app.handler()

    for function, message_id in [("main", "m1"), ("main", "m2"), ("other", "m1")]:
        ok(host.invoke(function, message("hi", message_id)))
    for _ in range(2):  # A tick with no schedule status has no identity.
        ok(host.invoke("nightly", timer_tick()))

    assert len(model.requests) == 5


def test_a_mail_is_sent_once_when_the_next_model_call_fails(mailer, pair, model):
    first, second = pair(trigger=QUEUE)
    script = f"{mail('ann')} @then @fail 400 1 @say done"

    assert refusal(first.invoke("main", message(script))) == (502, "model")
    ok(second.invoke("main", message(script, delivery=2)))
    ok(first.invoke("main", message(script, delivery=3)))

    assert (mailer.sent, len(model.requests)) == (["ann"], 3)


def test_a_run_that_timed_out_goes_on_with_a_fresh_deadline(app, model):
    app.agent(trigger=QUEUE, timeout=2)
    host = app.handler()
    assert refusal(host.invoke("main", message("@hold answer"))) == (504, "timeout")
    model.gate("answer").release()

    ok(host.invoke("main", message("@hold answer", delivery=2)))

    [session] = ok(host.get("ops/main/sessions"))["sessions"]
    assert (session["turns"], session["last_run"]["status"]) == (1, "completed")


def test_a_delivery_that_finds_a_live_run_waits_for_it(pair, model, meanwhile):
    instances = pair(trigger=QUEUE)

    turns = [meanwhile(host.invoke, "main", message("@hold answer")) for host in instances * 2]
    model.gate("answer").wait_until_reached()
    assert not any(turn.done() for turn in turns)
    model.gate("answer").release()

    assert [turn.result().status_code for turn in turns] == [200] * 4
    assert len(model.requests) == 1


def test_ops_finds_and_resumes_a_failed_run_once(pair, model):
    first, second = pair(trigger=QUEUE)
    first.invoke("main", message("@fail 400 1 @say done"))
    [session] = ok(second.get("ops/main/sessions/trigger"))["sessions"]
    path = f"ops/main/sessions/trigger/{session['session_id']}"
    run = f"{path}/runs/{session['last_run']['run_id']}"
    failed = ok(second.get(run))
    assert (failed["status"], failed["code"]) == ("failed", "model")

    assert ok(second.post(f"{run}/resume"))["response"] == "done"

    assert refusal(first.post(f"{path}/resume")) == (409, "not_running")
    assert refusal(first.post(f"{path}/runs/nothing/resume")) == (404, "not_found")
    ok(first.invoke("main", message("@fail 400 1 @say done", delivery=2)))
    assert len(model.requests) == 2


@pytest.mark.parametrize("store", ["files"], indirect=True)
def test_a_call_that_a_kill_interrupted_is_not_made_again(mailer, pair, store, model, meanwhile):
    doomed, survivor = pair(trigger=QUEUE)
    call = mail("ann", slowly=True)
    script = f"{call} @then {call} @then @say done"
    meanwhile(doomed.invoke, "main", message(script))
    eventually(lambda: mailer.sent, "the mail")
    doomed.process.kill()
    store.skip_the_wait()

    ok(survivor.invoke("main", message(script, delivery=2)))

    first, second = (item["output"] for item in model.requests[-1].items if "output" in item)
    assert "outcome is unknown" in first
    assert "was not run" in second
    assert mailer.sent == ["ann"]
