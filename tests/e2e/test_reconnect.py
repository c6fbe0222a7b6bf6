"""A run goes on without its caller, who can find it again on any instance."""

from support import sse
from support.client import echoed, error, ok, refusal
from support.mailer import mail
from support.model import USAGE
from support.process import eventually

TOOL_TURN = "@call missing {} @then @say done"


def test_a_run_outlives_its_stream_and_is_followed_on_another_instance(pair, model):
    first, second = pair()
    with first.open_stream("@pause rest @chunks 4", session="s") as live:
        opening, _ = next(live), next(live)
    run = f"agents/main/sessions/s/runs/{opening['run_id']}"
    assert ok(second.get(run))["status"] == "running"

    with second.open_events("s", after=opening.id) as events:
        model.gate("rest").release()
        rest = list(events)

    done = {"type": "done", "run_id": opening["run_id"], "status": "completed", "usage": USAGE}
    assert rest == [{"type": "delta", "content": "w0 w1 w2 w3 "}, done]
    assert ok(second.get(run))["response"] == "w0 w1 w2 w3 "


def test_a_caller_who_hangs_up_in_a_tool_turn_loses_nothing(mailer, server):
    with server.open_stream(f"{mail('ann', slowly=True)} @then @say done", session="s") as live:
        assert sse.types([next(live), next(live)]) == ["session", "tool_start"]
    mailer.release()

    assert sse.types(server.events("s")) == ["session", "tool_start", "tool_end", "delta", "done"]
    assert server.ask("next", session="s") == "echo[2]: next"
    assert mailer.sent == ["ann"]


def test_a_plain_chat_outlives_its_caller_too(server, model):
    with server.sent_and_abandoned("agents/main/chat", {"prompt": "@hold answer"}, session="s"):
        model.gate("answer").wait_until_reached()
    server.ask("by now the hang-up has been noticed", session="other")
    model.gate("answer").release()

    eventually(lambda: server.history("s") == echoed("@hold answer"), "the answer")


def test_a_replay_from_any_id_gives_exactly_the_events_after_it(pair):
    first, second = pair()
    live = first.chatstream(TOOL_TURN, session="s") + first.chatstream("@fail 400", session="s")

    stored = second.events("s")

    kinds = ["session", "tool_start", "tool_end", "delta", "done", "session", "error"]
    assert sse.types(stored) == kinds
    numbered = [(event.id, event) for event in live if event.id]
    assert [(e.id, e) for e in stored if e.id and e["type"] != "delta"] == numbered
    for at, event in enumerate(stored):
        if event.id:
            assert second.events("s", after=event.id) == stored[at + 1 :]
    assert second.events("s", after="999") == []


def test_a_run_is_its_chat_reply_and_its_metadata(pair):
    first, second = pair()
    body = {"prompt": TOOL_TURN, "metadata": {"run": {"request_id": "q1"}}}
    reply = ok(first.post("agents/main/chat", json=body))

    run = second.get(f"agents/main/sessions/{reply['session_id']}/runs/{reply['run_id']}")

    assert ok(run) == reply | {"metadata": {"request_id": "q1"}}


def test_a_watcher_is_told_when_the_session_is_erased(pair, model, meanwhile):
    first, second = pair()
    meanwhile(first.chat, "@hold never", session="s")
    model.gate("never").wait_until_reached()

    with second.open_events("s") as events:
        assert next(events)["type"] == "session"
        assert first.delete("agents/main/sessions/s").status_code == 204
        erased = {"type": "error", "content": "the session was erased", "code": "interrupted"}
        assert list(events) == [erased]


def test_what_is_not_there_is_404_and_a_bad_id_400(server):
    run = ok(server.chat("hi", session="s"))["run_id"]
    server.ask("hi", session="other")

    for path in ["none/events", f"none/runs/{run}", f"other/runs/{run}"]:
        assert refusal(server.get(f"agents/main/sessions/{path}")) == (404, "not_found")
    bad = server.get("agents/main/sessions/s/events", headers={"last-event-id": "x"})
    assert "Last-Event-ID" in error(bad, 400)
