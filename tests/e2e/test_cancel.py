"""Cancelling the active run, from the instance that has it or from another."""

import uuid

from support.app import trigger
from support.client import ok, refusal
from support.mailer import mail
from support.process import eventually

CANCEL = "agents/main/sessions/s/cancel"


def test_another_instance_cancels_and_the_session_goes_on(pair, model, meanwhile):
    first, second = pair()
    turn = meanwhile(first.chat, "@hold never", session="s")
    model.gate("never").wait_until_reached()

    cancelled = ok(second.post(CANCEL))

    assert (cancelled["status"], cancelled["response"]) == ("cancelled", "")
    assert second.ask("next", session="s") == "echo[2]: next"
    assert ok(turn.result()) == cancelled


def test_an_answer_that_comes_after_the_cancel_is_not_kept(pair, model, meanwhile):
    first, second = pair()
    turn = meanwhile(first.chat, "@hold late", session="s")
    model.gate("late").wait_until_reached()

    ok(second.post(CANCEL))
    model.gate("late").release()

    assert ok(turn.result())["status"] == "cancelled"
    assert first.history("s") == [("user", "@hold late")]


def test_no_tool_starts_after_the_cancel(mailer, pair, model, meanwhile):
    first, second = pair()
    turn = meanwhile(first.chat, f"@hold late {mail('ann')}", session="s")
    model.gate("late").wait_until_reached()

    ok(second.post(CANCEL))
    model.gate("late").release()

    assert (ok(turn.result())["tool_calls"], mailer.sent) == ([], [])


def test_a_stream_ends_with_done_and_the_status(server):
    with server.open_stream("@pause never @chunks 4", session="s") as events:
        opening, _ = next(events), next(events)
        ok(server.post(CANCEL))
        [done] = events

    assert (done["type"], done["status"], done["run_id"]) == (
        "done",
        "cancelled",
        opening["run_id"],
    )


def test_the_model_is_told_that_a_cancelled_call_may_have_run(mailer, server, model, meanwhile):
    turn = meanwhile(server.chat, mail("ann", slowly=True), session="s")
    eventually(lambda: mailer.sent, "the mail")

    ok(server.post(CANCEL))

    assert ok(turn.result())["status"] == "cancelled"
    assert server.ask("next", session="s") == "echo[2]: next"
    assert "outcome is unknown" in model.requests[-1].items[-3]["output"]
    role, note = model.requests[-1].messages[-2]
    assert (role, "was cancelled" in note) == ("assistant", True)


def test_a_cancelled_call_has_its_audit_line(mailer, server, meanwhile):
    meanwhile(server.chat, mail("ann", slowly=True), session="s")
    eventually(lambda: mailer.sent, "the mail")

    ok(server.post(CANCEL))

    eventually(lambda: 'tool="send_mail" outcome="unknown"' in server.process.output, "the line")


def test_a_turn_that_waits_behind_the_cancelled_one_runs(server, model, meanwhile):
    meanwhile(server.chat, "@hold never", session="s")
    model.gate("never").wait_until_reached()

    with server.open_stream("@say next", session="s") as waiting:
        ok(server.post(CANCEL))
        assert list(waiting)[-1]["status"] == "completed"


def test_a_late_cancel_is_409_and_changes_nothing(pair, store):
    first, second = pair()
    assert refusal(second.post(CANCEL)) == (404, "not_found")
    assert store.everything() == []
    first.ask("one", session="s")
    before = store.logs()

    for instance in (first, second):
        assert refusal(instance.post(CANCEL)) == (409, "not_running")
    assert store.logs() == before


def test_a_repeat_does_not_revive_a_cancelled_run_of_an_http_trigger(app, model, meanwhile):
    app.agent(trigger=trigger("http_trigger", route="work"))
    server = app.dev()
    headers = {"x-ms-session-id": "s", "Idempotency-Key": str(uuid.uuid4())}
    request = {"url": "work", "json": {"text": "@hold never"}, "headers": headers}
    turn = meanwhile(server.post, **request)
    model.gate("never").wait_until_reached()

    ok(server.post("ops/main/sessions/key/s/cancel"))

    assert refusal(turn.result()) == refusal(server.post(**request)) == (409, "interrupted")
    assert len(model.requests) == 1
