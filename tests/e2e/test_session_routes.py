"""Sessions as resources, their state and their life, for key holders, anonymous callers and ops."""

import json

import pytest

from support.client import echoed, error, ok, refusal
from support.host import timer_tick
from support.mailer import mail
from support.model import USAGE
from support.process import eventually

SESSIONS = "agents/main/sessions"
STATE = f"{SESSIONS}/s/state"
ANONYMOUS = {"builtin_endpoints": {"chat_api": True, "http_auth": "anonymous"}}
NOT_FOUND = (404, "not_found")


def listed(server, path="ops/main/sessions"):
    return [(found["owner"], found["session_id"]) for found in ok(server.get(path))["sessions"]]


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def test_a_session_is_created_used_shown_and_erased(pair, store):
    first, second = pair()
    created = first.post(SESSIONS, json={"metadata": {"title": "Trip"}})
    empty, path = created.json(), created.headers["location"]
    session = created.headers["x-ms-session-id"]
    assert (created.status_code, path) == (201, f"/{SESSIONS}/{session}")
    assert empty == {
        "session_id": session,
        "created_at": empty["created_at"],
        "updated_at": empty["created_at"],
        "turns": 0,
        "closed": False,
        "last_run": None,
        "metadata": {"title": "Trip"},
        "usage": dict.fromkeys(USAGE, 0),
    }

    last_run = {"run_id": ok(second.chat("hi", session=session))["run_id"], "status": "completed"}
    used = ok(first.get(path))
    changes = {"turns": 1, "last_run": last_run, "usage": USAGE, "updated_at": used["updated_at"]}
    assert used == empty | changes

    assert second.delete(path).status_code == 204
    assert store.everything() == []
    assert refusal(first.get(path)) == refusal(first.delete(path)) == NOT_FOUND
    assert first.ask("anew", session=session) == "echo[1]: anew"


def test_no_route_makes_a_session_by_naming_it(store, server):
    for method, path in [("GET", ""), ("PATCH", ""), ("GET", "/state"), ("PUT", "/state")]:
        for session in [f"{SESSIONS}/s", "ops/main/sessions/key/s"]:
            assert refusal(server.request(method, session + path, json={})) == NOT_FOUND
    assert store.everything() == []


def test_a_bad_path_method_or_body_is_named(server):
    server.ask("hi", session="s")

    assert refusal(server.get(f"{SESSIONS}/s/nothing")) == NOT_FOUND
    assert refusal(server.post(f"{SESSIONS}/s/resume")) == NOT_FOUND
    assert "GET, PUT" in error(server.post(STATE), 405)
    assert "session id" in error(server.get(f"{SESSIONS}/a%20b"), 400)
    assert "owner" in error(server.get("ops/main/sessions/nobody"), 400)
    assert "limit" in error(server.get("ops/main/sessions?limit=0"), 400)
    assert "next" in error(server.get("ops/main/sessions?next=zz"), 400)
    assert "metadata" in error(server.patch(f"{SESSIONS}/s", json={"title": "x"}), 400)
    assert "JSON" in error(server.post(SESSIONS, content="title"), 400)
    assert "object" in error(server.put(STATE, json=[]), 400)


@pytest.mark.parametrize("front", [{}, ANONYMOUS], ids=["key", "anonymous"])
def test_callers_with_no_user_cannot_list_or_erase_all(app, front):
    app.agent(**front)
    server = app.dev()
    server.ask("one", session="s")

    assert refusal(server.get(SESSIONS)) == refusal(server.delete(SESSIONS)) == (403, "forbidden")
    assert server.history("s") == echoed("one")


def test_ops_needs_the_key_even_for_an_anonymous_agent(app):
    app.agent(**ANONYMOUS)
    server = app.dev("--key", "secret")
    server.ask("one", session="s")

    assert ok(server.get(f"{SESSIONS}/s"))["turns"] == 1
    assert refusal(server.get("ops/main/sessions")) == (401, "unauthorized")
    assert listed(server, "ops/main/sessions?code=secret") == [("anonymous", "s")]


def test_ops_reaches_every_owner_and_erases_one_owners_sessions(store, app):
    app.agent(**ANONYMOUS)
    app.agent("main2", **ANONYMOUS)
    server = app.dev()
    for agent, session in [("main", "a"), ("main", "B"), ("main2", "a")]:
        server.ask("hi", session=session, agent=agent)
    keyed = server.post("ops/main/sessions/key").json()["session_id"]

    assert listed(server) == [("anonymous", "B"), ("anonymous", "a"), ("key", keyed)]
    assert listed(server, "ops/main/sessions/key") == [("key", keyed)]
    assert refusal(server.get(f"{SESSIONS}/{keyed}")) == NOT_FOUND
    assert refusal(server.delete("ops/main/sessions")) == (405, "method_not_allowed")
    assert server.delete("ops/main/sessions/anonymous").status_code == 204
    assert sorted(store.logs()) == [f"main/key/{keyed}.jsonl", "main2/anonymous/a.jsonl"]


def test_a_damaged_log_is_refused_listed_and_can_be_erased(store, server):
    for session in "ab":
        server.ask("hi", session=session)
    store.append("main/key/a.jsonl", b"damage\n")

    assert "cannot be read" in error(server.chat("more", session="a"), 503)
    damaged, sound = ok(server.get("ops/main/sessions"))["sessions"]
    assert ("cannot be read" in damaged["error"], sound["turns"]) == (True, 1)
    assert server.delete(f"{SESSIONS}/a").status_code == 204
    assert list(store.logs()) == ["main/key/b.jsonl"]


def test_a_session_that_is_erased_during_a_run_stays_erased(mailer, pair, store, meanwhile):
    first, second = pair()
    turn = meanwhile(first.chat, mail("ann", slowly=True), session="s")
    eventually(lambda: mailer.sent, "the mail")

    assert second.delete(f"{SESSIONS}/s").status_code == 204
    mailer.release()

    assert refusal(turn.result()) == (409, "interrupted")
    assert store.everything() == []


def test_state_has_an_etag_of_its_own_and_a_stale_one_changes_nothing(pair, store):
    first, second = pair()
    first.ask("one", session="s")
    empty = first.get(STATE)

    put = second.put(STATE, json={"cart": [1]}, headers={"if-match": empty.headers["etag"]})
    second.ask("two", session="s")

    assert (ok(empty), ok(put)) == ({}, {"cart": [1]})
    before = store.logs()
    stale = first.put(STATE, json={}, headers={"if-match": empty.headers["etag"]})
    assert (refusal(stale), store.logs()) == ((412, "precondition_failed"), before)
    now = first.get("ops/main/sessions/key/s/state")
    assert (ok(now), now.headers["etag"]) == ({"cart": [1]}, put.headers["etag"])
    for headers in [{"if-match": f'"other", {put.headers["etag"]}'}, {"if-match": "*"}, {}]:
        ok(first.put(STATE, json={}, headers=headers))


def test_one_of_many_writers_with_the_same_etag_wins(pair, meanwhile):
    instances = pair()
    instances[0].ask("one", session="s")
    headers = {"if-match": instances[0].get(STATE).headers["etag"]}

    puts = [
        meanwhile(instances[n % 2].put, STATE, json={"n": n}, headers=headers) for n in range(6)
    ]

    statuses = [put.result().status_code for put in puts]
    assert sorted(statuses) == [200] + [412] * 5
    assert ok(instances[1].get(STATE)) == {"n": statuses.index(200)}


def test_the_etag_of_an_erased_session_does_not_fit_its_successor(server):
    server.ask("one", session="s")
    etag = server.get(STATE).headers["etag"]
    server.delete(f"{SESSIONS}/s")
    server.ask("one", session="s")

    error(server.put(STATE, json={}, headers={"if-match": etag}), 412)


def test_state_cannot_be_set_during_a_run(pair, model, meanwhile):
    first, second = pair()
    meanwhile(first.chat, "@hold never", session="s")
    model.gate("never").wait_until_reached()

    assert refusal(second.put(STATE, json={"a": 1})) == (409, "busy")
    assert ok(second.get(STATE)) == {}


def test_only_a_key_holder_sets_state_unless_it_is_writable(app):
    app.agent(**ANONYMOUS)
    app.agent("open", sessions={"state_writable": True}, **ANONYMOUS)
    server = app.dev()
    for agent in ["main", "open"]:
        server.ask("hi", session="s", agent=agent)

    assert refusal(server.put(STATE, json={"paid": True})) == (403, "forbidden")
    ok(server.put("agents/open/sessions/s/state", json={"paid": True}))
    ok(server.put("ops/main/sessions/anonymous/s/state", json={"paid": False}))
    assert ok(server.get(STATE)) == {"paid": False}


def test_state_that_is_too_large_or_too_deep_is_refused_and_the_rest_is_kept(app, server):
    server.ask("one", session="s")
    ok(server.put(STATE, content=nested(64)))

    assert "256 KiB" in error(server.put(STATE, json={"a": "x" * 256 * 1024}), 413)
    for depth in [65, 126]:
        assert "64 levels" in error(server.put(STATE, content=nested(depth)), 413)
    assert ok(app.dev().get(STATE)) == json.loads(nested(64))


def test_max_turns_closes_the_session_and_a_failed_turn_does_not_count(pair):
    first, second = pair(sessions={"max_turns": 2})
    assert "session_closed" not in ok(first.chat("one", session="s"))
    error(first.chat("@fail 400", session="s"), 502)

    assert second.chatstream("two", session="s")[-1]["session_closed"]

    assert refusal(first.chat("three", session="s")) == (409, "closed")
    assert (ok(first.get(f"{SESSIONS}/s"))["closed"], first.history("s")) == (
        True,
        echoed("one", "two"),
    )


def test_a_last_turn_whose_host_died_does_not_close_the_session(app, model, meanwhile):
    app.agent(sessions={"max_turns": 1})
    server = app.dev()
    meanwhile(server.chat, "@hold never", session="s")
    model.gate("never").wait_until_reached()
    server.process.kill()

    assert ok(app.dev().chat("again", session="s"))["session_closed"]


def test_the_end_tool_closes_the_session_after_its_answer(app, model):
    app.agent(sessions={"end_tool": True})
    app.agent("endless")
    server = app.dev()
    script = "@call end_conversation {} @then @say Bye."

    reply = ok(server.chat(script, session="s"))

    assert (reply["response"], reply["session_closed"]) == ("Bye.", True)
    assert refusal(server.chat("more", session="s")) == (409, "closed")
    assert "session_closed" not in ok(server.chat(script, agent="endless"))
    assert (model.requests[0].tools, model.requests[-1].tools) == (["end_conversation"], [])


def test_with_server_ids_only_an_issued_id_is_a_session(pair, store):
    first, second = pair(sessions={"server_ids": True})
    assert refusal(first.chat("hi", session="mine")) == NOT_FOUND
    assert (
        refusal(first.get("agents/main/history", headers={"x-ms-session-id": "mine"})) == NOT_FOUND
    )
    assert store.everything() == []

    for issued in [first.chat("hi"), first.post(SESSIONS)]:
        session = issued.json()["session_id"]
        second.ask("more", session=session)
        second.delete(f"{SESSIONS}/{session}")
        assert refusal(first.chat("more", session=session)) == NOT_FOUND


def test_the_sweep_erases_expired_sessions_but_none_that_waits(mailer, store, app):
    app.agent(sessions={"ttl": 1}, approval=["send_mail"])
    app.agent("monthly", sessions={"ttl": "P30D"})
    app.agent("kept")
    host = app.handler()
    ok(host.chat(mail("ann"), session="parked"))
    for agent in ["monthly", "kept", "main"]:
        host.ask("hi", session="s", agent=agent)

    def sweep():
        ok(host.invoke("agenthost_sweep", timer_tick()))
        return "main/key/s.jsonl" not in store.logs()

    eventually(sweep, "the session to expire")
    kept = ["kept/key/s.jsonl", "main/key/parked.jsonl", "monthly/key/s.jsonl"]
    assert sorted(store.logs()) == kept

    ok(host.post(f"{SESSIONS}/parked/cancel"))
    eventually(lambda: sweep() and len(store.everything()) == 2, "the markers to go too")
