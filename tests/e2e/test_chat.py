"""chat, chatstream and history."""

import http.client
import re
import select
from contextlib import closing
from datetime import datetime
from unittest.mock import ANY

import pytest

from support import sse
from support.client import echoed, error, ok
from support.model import USAGE
from support.process import eventually

MIB = 1024 * 1024
TWICE_THE_USAGE = {name: 2 * tokens for name, tokens in USAGE.items()}


def test_a_reply_has_every_field(app):
    app.agent(model="small")
    response = app.dev().chat("  hello  ")

    reply = ok(response)
    assert reply == {
        "session_id": response.headers["x-ms-session-id"],
        "run_id": ANY,
        "created_at": ANY,
        "status": "completed",
        "response": "echo[1]: hello",
        "model": "small",
        "tool_calls": [],
        "usage": USAGE,
    }
    assert re.fullmatch("[0-9a-f]{32}", reply["session_id"])
    assert datetime.fromisoformat(reply["created_at"]).tzinfo


def test_the_model_gets_the_instructions_and_the_whole_conversation(wire, server, model):
    session = ok(server.chat("one"))["session_id"]

    assert server.ask("two", session=session) == "echo[2]: two"
    assert model.requests[-1].messages == [("system", "Be brief."), *echoed("one"), ("user", "two")]


def test_a_request_without_a_session_starts_a_new_one(server):
    first, second = ok(server.chat("one")), ok(server.chat("two", session=""))

    assert second["response"] == "echo[1]: two"
    assert first["session_id"] != second["session_id"]


def test_one_session_id_sent_to_two_agents_is_two_conversations(store, app):
    app.agent("sales")
    app.agent("support")
    server = app.dev()

    server.ask("prices?", agent="sales", session="s")
    server.ask("help!", agent="support", session="s")

    assert server.history("s", agent="sales") == echoed("prices?")
    assert server.history("s", agent="support") == echoed("help!")


def test_text_comes_back_as_it_was_sent(wire, server):
    text = 'Grüße 👋 "quoted" \\ \u2028 $HOME %PATH%\r\n\ndata: {"type": "done"}\n\n\x00 end'

    assert server.ask(text, session="s") == f"echo[1]: {text}"
    assert sse.text(server.chatstream(text, session="s")) == f"echo[2]: {text}"
    assert server.history("s") == echoed(text, text)


def test_a_stream_is_the_session_then_deltas_then_done(wire, server):
    assert server.chatstream("@chunks 3", session="s") == [
        {"type": "session", "session_id": "s", "run_id": ANY},
        {"type": "delta", "content": "w0 "},
        {"type": "delta", "content": "w1 "},
        {"type": "delta", "content": "w2 "},
        {"type": "done", "run_id": ANY, "status": "completed", "usage": USAGE},
    ]


@pytest.mark.parametrize("command", ["dev", "handler"])
def test_a_delta_arrives_before_the_model_has_finished(app, model, command):
    app.agent()
    with getattr(app, command)().open_stream("@chunks 2 @pause midway") as events:
        assert next(events)["type"] == "session"
        assert next(events) == {"type": "delta", "content": "w0 "}
        model.gate("midway").release()
        assert sse.types(events) == ["delta", "done"]


def test_a_caller_that_hangs_up_does_not_cancel_the_run(server, model):
    prompt = "@chunks 2 @pause midway"
    with server.open_stream(prompt, session="s") as events:
        assert sse.types([next(events), next(events)]) == ["session", "delta"]
    model.gate("midway").release()

    whole = [("user", prompt), ("assistant", "w0 w1 ")]
    eventually(lambda: server.history("s") == whole, "the whole answer in the history")


def test_tool_calls_are_listed_and_usage_is_summed(wire, server):
    reply = ok(server.chat('@call first {"a":1} @call second {} @say Neither exists.'))

    call = {"type": "tool_start", "tool_call_id": ANY, "turn_id": "response-0"}
    call |= {"result": ANY, "success": False}
    assert reply["tool_calls"] == [
        call | {"tool_name": "first", "arguments": '{"a":1}'},
        call | {"tool_name": "second", "arguments": "{}"},
    ]
    assert (reply["response"], reply["usage"]) == ("Neither exists.", TWICE_THE_USAGE)


def test_a_stream_shows_a_tool_start_and_end(wire, server):
    _, start, end, *_, done = server.chatstream('@call missing {"a":1} @say Sorry.')

    call = {"tool_call_id": start["tool_call_id"], "tool_name": "missing"}
    assert start == call | {"type": "tool_start", "arguments": '{"a":1}'}
    assert end == call | {"type": "tool_end", "result": ANY, "success": False, "duration_ms": None}
    assert done["usage"] == TWICE_THE_USAGE


def test_a_model_that_never_stops_calling_tools_is_stopped(app, model):
    app.agent(limits={"max_model_steps": 3})
    server = app.dev()

    assert ok(server.chat("@call again {} @loop", session="s"))["status"] == "limit_reached"
    assert len(model.requests) == 3
    assert server.ask("next", session="s") == "echo[2]: next"


def test_history_names_the_run_of_each_message(server):
    run = ok(server.chat("hi", session="s"))["run_id"]

    history = ok(server.get("agents/main/history", headers={"x-ms-session-id": "s"}))

    assert history["truncated"] is False
    assert [(m["role"], m["text"], m["run_id"]) for m in history["messages"]] == [
        ("user", "hi", run),
        ("assistant", "echo[1]: hi", run),
    ]
    assert all(datetime.fromisoformat(message["created_at"]) for message in history["messages"])


def test_history_is_the_last_200_messages(server):
    prompts = [f"turn {number}" for number in range(101)]
    for prompt in prompts:
        server.ask(prompt, session="s")

    assert server.history("s") == echoed(*prompts)[2:]
    assert ok(server.get("agents/main/history", headers={"x-ms-session-id": "s"}))["truncated"]


def test_the_history_of_an_unknown_session_is_empty_and_creates_nothing(store, server):
    assert server.history("unknown") == []
    assert ok(server.get("agents/main/history")) == {"messages": [], "truncated": False}
    assert store.logs() == {}


def test_a_hyphenated_agent_answers_under_both_spellings(app):
    app.agent("daily-report")
    server = app.dev()

    assert server.ask("one", agent="daily-report", session="s") == "echo[1]: one"
    assert server.ask("two", agent="daily_report", session="s") == "echo[2]: two"


@pytest.mark.parametrize(
    ("host_json", "prefix"),
    [({}, "api"), ({"extensions": {"http": {"routePrefix": "v2/bots"}}}, "v2/bots")],
)
def test_routes_sit_under_the_prefix_of_host_json(app, host_json, prefix):
    app.agent()
    app.write("host.json", {"version": "2.0"} | host_json)
    server = app.dev()

    reply = ok(server.post(f"{prefix}/agents/main/chat", json={"prompt": "hi"}))

    assert reply["response"] == "echo[1]: hi"
    error(server.chat("hi"), 404)


BAD_BODIES = [
    b"",
    b"not json",
    b'{"prompt": "cut',
    b'["prompt"]',
    b"{}",
    b'{"prompt": null}',
    b'{"prompt": 5}',
    b'{"prompt": " \\n "}',
    b'{"prompt": "\xff\xfe"}',
    b"[" * 100_000,
]
BAD_SESSION_IDS = [b"a b", b"a/b", b"../up", b"a\\b", b"a%2Fb", "é".encode(), b"\xff", b"x" * 129]


def test_a_bad_body_is_400_and_stores_nothing(store, server, model):
    for body in BAD_BODIES:
        response = server.post("agents/main/chat", content=body, headers={"x-ms-session-id": "s"})
        error(response, 400)
        assert response.headers["x-ms-session-id"] == "s"

    assert (store.logs(), model.requests) == ({}, [])


def test_a_bad_body_on_a_stream_is_400_with_an_error_event(store, server):
    for body in BAD_BODIES:
        response = server.post("agents/main/chatstream", content=body)
        assert response.status_code == 400
        assert sse.types(sse.read_events(response)) == ["error"]

    assert store.logs() == {}


def test_a_bad_session_id_is_400_and_stores_nothing(store, server, model):
    for session in BAD_SESSION_IDS:
        headers = {"x-ms-session-id": session}
        assert "session" in error(server.chat("hi", headers=headers), 400)
        error(server.get("agents/main/history", headers=headers), 400)
        stream = server.post("agents/main/chatstream", json={"prompt": "hi"}, headers=headers)
        assert stream.status_code == 400

    assert (store.logs(), model.requests) == ({}, [])


def test_a_body_over_4_mib_is_413_and_stores_nothing(store, server, model):
    body = b'{"prompt": "hi"}'.ljust(4 * MIB + 1)

    error(server.post("agents/main/chat", content=body), 413)
    error(server.post("agents/main/chat", content=iter([body])), 413)  # With no Content-Length.
    assert server.post("agents/main/chatstream", content=body).status_code == 413
    assert (store.logs(), model.requests) == ({}, [])


def test_a_body_of_4_mib_is_answered_and_kept(store, server):
    prompt = "x" * (4 * MIB - len('{"prompt":""}'))

    assert server.ask(prompt, session="s") == f"echo[1]: {prompt}"
    assert server.history("s") == echoed(prompt)


def test_a_body_needs_no_content_type_and_may_have_a_bom_and_other_keys(server):
    body = '\ufeff{"prompt": "hi", "other": 1}'.encode()

    assert ok(server.post("agents/main/chat", content=body))["response"] == "echo[1]: hi"


def test_an_unknown_agent_is_404(server):
    error(server.chat("hi", agent="nobody"), 404)


@pytest.mark.parametrize("command", ["dev", "handler"])
def test_a_refusal_sent_before_the_body_came_does_not_break_the_next_request(app, command):
    """Either the connection stays open, or the reply says that it will not."""
    app.agent()
    server = getattr(app, command)()
    headers = dict(server.headers) | {"content-length": "2"}

    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("POST", "/agents/nobody/chat", headers=headers)
        # A server that does not wait for the body gets the chance to answer first.
        select.select([connection.sock], [], [], 0.3)
        connection.send(b"{}")
        with connection.getresponse() as refusal:
            assert (refusal.status, bool(refusal.read())) == (404, True)

        connection.request("GET", "/agents/main/history", headers=dict(server.headers))
        assert connection.getresponse().status == 200


def test_a_run_past_its_timeout_is_504_and_the_session_goes_on(store, app):
    app.agent(timeout=0.5)
    error(app.dev().chat("@hold never", session="s"), 504)

    app.agent()
    assert app.dev().ask("@say still here", session="s") == "still here"
