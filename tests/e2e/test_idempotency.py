"""A request that is repeated with its Idempotency-Key is answered again and not run again."""

import uuid

import pytest

from support import sse
from support.app import trigger
from support.client import echoed, error, ok, refusal
from support.mailer import mail


def key(text="k1"):
    return {"headers": {"Idempotency-Key": text}}


def test_a_repeat_gets_the_first_reply_from_any_instance_even_after_later_turns(pair, store, model):
    first, second = pair()
    reply = ok(first.chat("one", session="s", **key()))
    first.ask("two", session="s")
    before = store.logs()

    assert ok(second.chat("one", session="s", **key())) == reply
    assert (len(model.requests), store.logs()) == (2, before)


def test_a_uuid_finds_its_run_without_a_session_id(pair, model):
    first, second = pair()
    same = key(str(uuid.uuid4()))

    reply = ok(first.chat("one", **same))

    assert ok(second.chat("one", **same)) == reply
    assert ok(second.chat("one", session=reply["session_id"], **same)) == reply
    assert ok(second.chat("one", **key(str(uuid.uuid4()))))["session_id"] != reply["session_id"]
    assert len(model.requests) == 2


@pytest.mark.parametrize("on_busy", ["wait", "reject"])
def test_simultaneous_repeats_share_one_run(pair, model, meanwhile, on_busy):
    instances = pair(sessions={"on_busy": on_busy})
    same = key(str(uuid.uuid4()))

    turns = [meanwhile(instances[n % 2].chat, "@hold answer", **same) for n in range(6)]
    model.gate("answer").wait_until_reached()
    model.gate("answer").release()

    replies = [ok(turn.result()) for turn in turns]
    assert (replies, len(model.requests)) == ([replies[0]] * 6, 1)


def test_a_repeat_of_a_failed_run_goes_on_from_its_last_step(mailer, pair, model):
    first, second = pair()
    prompt = f"{mail('ann')} @then @fail 400 1 @say done"
    error(first.chat(prompt, session="s", **key()), 502)

    assert second.ask(prompt, session="s", **key()) == "done"
    assert (mailer.sent, len(model.requests)) == (["ann"], 3)
    assert first.history("s") == [("user", prompt), ("assistant", "done")]


def test_a_failed_run_that_is_repeated_late_comes_after_what_was_said_meanwhile(server):
    error(server.chat("@fail 400 1", session="s", **key()), 502)
    server.ask("meanwhile", session="s")

    server.ask("@fail 400 1", session="s", **key())

    assert server.history("s") == echoed("meanwhile", "@fail 400 1")


def test_a_stream_is_replayed_and_shares_its_key_with_chat(pair, model):
    first, second = pair()
    live = first.chatstream("@chunks 3", session="s", **key())

    again = second.chatstream("@chunks 3", session="s", **key())

    assert again == [live[0], {"type": "delta", "content": "w0 w1 w2 "}, live[-1]]
    assert ok(second.chat("@chunks 3", session="s", **key()))["run_id"] == live[-1]["run_id"]
    assert len(model.requests) == 1


def test_a_stream_that_broke_off_is_answered_whole_on_its_repeat(server):
    broken = server.chatstream("@eof 1 @chunks 4", session="s", **key())

    again = server.chatstream("@eof 1 @chunks 4", session="s", **key())

    assert (broken[-1]["type"], again[-1]["type"]) == ("error", "done")
    assert (again[0], sse.text(again)) == (broken[0], "w0 w1 w2 w3 ")


def test_an_http_trigger_counts_its_route_query_and_body(store, app, model):
    app.agent("orders", trigger=trigger("http_trigger", route="orders/{id}"))
    server, same = app.dev(), key(str(uuid.uuid4()))
    first = server.post("orders/7?code=a", json={"n": 1}, **same)

    again = server.post("orders/7?code=b", content=b'{ "n" : 1 }', **same)

    assert (again.status_code, again.text) == (200, first.text)
    assert again.headers["x-ms-session-id"] == first.headers["x-ms-session-id"]
    for path, body in [("orders/8", {"n": 1}), ("orders/7?all=1", {"n": 1}), ("orders/7", {})]:
        assert refusal(server.post(path, json=body, **same)) == (422, "key_reused")
    assert len(model.requests) == 1


def test_a_key_with_another_body_is_422_and_changes_nothing(pair, store):
    first, second = pair()
    first.ask("one", session="s", **key())
    before = store.logs()
    headers = {"x-ms-session-id": "s", "Idempotency-Key": "k1"}
    with_metadata = {"prompt": "one", "metadata": {"run": {"a": "b"}}}

    assert refusal(second.chat("two", session="s", **key())) == (422, "key_reused")
    assert second.post("agents/main/chat", json=with_metadata, headers=headers).status_code == 422
    assert second.chatstream("two", session="s", **key())[-1]["code"] == "key_reused"
    assert store.logs() == before


def test_a_key_counts_within_its_session_and_may_be_quoted(server, model):
    first = ok(server.chat("one", session="a", **key()))

    assert ok(server.chat("one", session="a", **key('"k1"'))) == first
    assert server.ask("other", session="b", **key()) == "echo[1]: other"
    assert server.ask("one", session="a", **key("k2")) == "echo[2]: one"


def test_a_key_that_is_guessable_or_too_long_is_400_and_stores_nothing(app, server):
    for guessable in ["1", "order-7", str(uuid.UUID(int=0))]:
        assert "UUID" in error(server.chat("hi", **key(guessable)), 400)
    assert "256" in error(server.chat("hi", session="s", **key("k" * 257)), 400)
    assert not list(app.root.rglob("*.jsonl"))


def test_the_turn_that_closed_a_session_can_be_repeated(app):
    app.agent(sessions={"max_turns": 1, "server_ids": True})
    server, same = app.dev(), key(str(uuid.uuid4()))

    reply = ok(server.chat("one", **same))

    assert reply["session_closed"]
    assert ok(server.chat("one", **same)) == reply
