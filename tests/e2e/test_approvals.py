"""A call that needs approval parks its run until somebody decides."""

import json

from support import sse
from support.app import trigger
from support.client import error, ok, refusal
from support.host import queue_message
from support.mailer import mail
from support.process import eventually

GUARDED = {"approval": ["send_mail"]}


def park(server, prompt=None, **options):
    """The ids of the approvals that the turn asks for."""
    reply = ok(server.chat(prompt or mail("ann"), **{"session": "s"} | options))
    assert reply["status"] == "waiting_approval"
    return [approval["approval_id"] for approval in reply["approvals"]]


def decide(server, approval, approve=True, area="agents", agent="main", **more):
    return server.post(f"{area}/{agent}/approvals/{approval}", json={"approve": approve, **more})


def waiting(server, **params):
    return ok(server.get("ops/main/approvals", params=params))


def test_a_parked_run_survives_a_kill_and_goes_on_elsewhere(mailer, pair, model):
    first, second = pair(**GUARDED)
    parked = ok(first.chat(mail("ann"), session="s"))
    [approval] = parked["approvals"]
    assert (approval["tool_name"], json.loads(approval["arguments"])) == (
        "send_mail",
        {"to": "ann"},
    )
    assert (parked["status"], mailer.sent) == ("waiting_approval", [])
    first.process.kill()

    reply = ok(decide(second, approval["approval_id"]))

    assert (reply["run_id"], reply["status"]) == (parked["run_id"], "completed")
    assert (reply["response"], reply["decided_by"]) == ("results: sent to ann", "key")
    assert (mailer.sent, len(model.requests)) == (["ann"], 2)


def test_a_refusal_reaches_the_model_with_its_reason(mailer, app):
    app.agent(**GUARDED)
    server = app.dev()
    [approval] = park(server)

    reply = ok(decide(server, approval, False, reason="Not on a Friday."))

    assert reply["response"].endswith("refused and not run. Reason: Not on a Friday.")
    assert reply["decisions"] == [
        {
            "approval_id": approval,
            "tool_name": "send_mail",
            "approve": False,
            "reason": "Not on a Friday.",
            "decided_by": "key",
        }
    ]
    assert (reply["tool_calls"][0]["success"], mailer.sent) == (False, [])


def test_the_first_decision_wins_and_a_later_one_changes_nothing(mailer, pair, store, meanwhile):
    instances = pair(**GUARDED)
    [approval] = park(instances[0])

    racing = [meanwhile(decide, instance, approval) for instance in instances * 3]

    assert sorted(turn.result().status_code for turn in racing) == [200] + [409] * 5
    before = store.logs()
    late = decide(instances[1], approval, False, area="ops")
    assert late.json() == {
        "error": "this call was already approved by key",
        "code": "already_decided",
    }
    assert (mailer.sent, store.logs()) == (["ann"], before)


def test_an_approver_who_hangs_up_as_the_decision_is_stored_still_moves_the_run(
    mailer, blob_proxy, app
):
    app.agent(**GUARDED)
    server = app.dev()
    [approval] = park(server)
    storing = blob_proxy.hold_reply_to(b"approval_decided")

    with server.sent_and_abandoned(f"agents/main/approvals/{approval}", {"approve": True}):
        storing.wait_until_reached()
    server.ask("by now the hang-up has been noticed", session="other")
    storing.release()

    eventually(lambda: mailer.sent == ["ann"], "the mail")


def test_calls_that_need_no_approval_run_before_the_run_parks(mailer, app):
    app.agent(sessions={"end_tool": True}, approval=["end_conversation"])
    server = app.dev()

    [approval] = park(server, f"@call end_conversation {{}} {mail('ann')}")

    assert mailer.sent == ["ann"]
    assert ok(decide(server, approval))["session_closed"]
    assert mailer.sent == ["ann"]


def test_each_call_is_decided_alone(mailer, pair):
    first, second = pair(**GUARDED)
    ann, bob = park(first, f"{mail('ann')} {mail('bob')} @then {mail('bob')} @then @say done")

    still = ok(decide(second, bob))
    assert ([a["approval_id"] for a in still["approvals"]], mailer.sent) == ([ann], ["bob"])
    [again] = ok(decide(first, ann, False))["approvals"]

    assert ok(decide(second, again["approval_id"]))["response"] == "done"
    assert (mailer.sent, waiting(first)["approvals"]) == (["bob", "bob"], [])


def test_simultaneous_decisions_on_different_calls_all_count(mailer, pair, meanwhile):
    instances = pair(**GUARDED)
    names = ["ann", "bob", "cy", "di"]
    approvals = park(instances[0], " ".join(map(mail, names)))

    racing = [meanwhile(decide, instances[n % 2], id) for n, id in enumerate(approvals)]

    assert "completed" in [ok(turn.result())["status"] for turn in racing]
    assert sorted(mailer.sent) == names


def test_a_parked_session_takes_no_prompt_until_it_is_cancelled(mailer, pair):
    first, second = pair(**GUARDED)
    keyed = {"headers": {"Idempotency-Key": "k"}}
    [approval] = park(first, **keyed)

    assert park(second, **keyed) == [approval]
    assert refusal(second.chat("more", session="s")) == (409, "parked")
    assert ok(second.post("agents/main/sessions/s/cancel"))["status"] == "cancelled"
    assert refusal(decide(first, approval)) == (409, "not_running")
    assert first.ask("more", session="s") == "echo[2]: more"
    assert (mailer.sent, waiting(first)["approvals"]) == ([], [])


def test_a_stream_asks_and_its_rest_is_in_the_events(mailer, app):
    app.agent(**GUARDED)
    server = app.dev()

    _, request, done = server.chatstream(mail("ann"), session="s")

    assert (request["type"], done["status"]) == ("approval_request", "waiting_approval")
    assert server.events("s")[1:] == [request, done]
    ok(decide(server, request["approval_id"]))
    assert sse.types(server.events("s", after=done.id)) == [
        "tool_start",
        "tool_end",
        "delta",
        "done",
    ]


def test_a_tool_can_ask_for_approval_itself(app):
    app.write(
        "tools/wipe.py",
        "from azure_functions_agents import tool\n\n"
        "@tool(approval_mode='always_require')\ndef wipe() -> str:\n    return 'wiped'\n",
    )
    app.agent()
    server = app.dev()

    [approval] = park(server, "@call wipe {}")

    assert ok(decide(server, approval))["response"] == "results: wiped"


def test_a_delegates_call_parks_its_callers_run(mailer, app):
    app.agent(subagents=[{"agent": "clerk"}])
    app.agent("clerk", builtin_endpoints=False, **GUARDED)
    server = app.dev()

    [approval] = park(server, "@call delegate_clerk " + json.dumps({"task": mail("ann")}))

    assert ok(decide(server, approval))["response"] == "results: results: sent to ann"
    assert mailer.sent == ["ann"]


def test_an_http_trigger_answers_202_with_the_runs_address(mailer, app):
    app.write("host.json", {"version": "2.0"})
    app.agent(trigger=trigger("http_trigger", route="work"), **GUARDED)
    server = app.dev()

    parked = server.post("api/work", json={"text": mail("ann")})

    assert parked.status_code == 202
    ok(decide(server, parked.json()["approvals"][0]["approval_id"], area="api/agents"))
    assert ok(server.get(parked.headers["location"]))["response"] == "results: sent to ann"


def test_parked_triggered_runs_are_acknowledged_listed_and_decided_by_ops(mailer, pair, model):
    queue = trigger("queue_trigger", queue_name="work", connection="AzureWebJobsStorage")
    first, second = pair(trigger=queue, builtin_endpoints={"chat_api": True}, **GUARDED)
    for name in ["ann", "bob", "ann"]:
        ok(first.invoke("main", queue_message(mail(name).encode(), name)))
    assert len(model.requests) == 2

    page = waiting(second, limit=1)
    entries = page["approvals"] + waiting(second, next=page["next"])["approvals"]

    by_name = {json.loads(entry["arguments"])["to"]: entry for entry in entries}
    assert (len(entries), by_name["ann"]["owner"]) == (2, "trigger")
    assert refusal(decide(second, by_name["ann"]["approval_id"])) == (404, "not_found")
    assert ok(decide(second, by_name["ann"]["approval_id"], area="ops"))["decided_by"] == "ops"
    assert (mailer.sent, waiting(first)["approvals"]) == (["ann"], [by_name["bob"]])


def test_a_call_that_needs_a_role_is_not_its_owners_to_decide(mailer, app):
    app.agent(approval={"send_mail": ["Finance"]})
    server = app.dev()
    [approval] = park(server)

    assert "Finance" in error(decide(server, approval), 403)
    assert mailer.sent == []
    assert ok(decide(server, approval, area="ops"))["status"] == "completed"


def test_a_run_that_fails_after_its_approval_is_resumed_without_asking_again(mailer, app):
    app.agent(**GUARDED)
    server = app.dev()
    [approval] = park(server, f"{mail('ann')} @then @fail 400 1 @say done")

    assert refusal(decide(server, approval)) == (502, "model")

    assert ok(server.post("ops/main/sessions/key/s/resume"))["response"] == "done"
    assert mailer.sent == ["ann"]


def test_a_bad_decision_changes_nothing_and_erasing_leaves_nothing(mailer, store, app):
    app.agent(**GUARDED)
    app.agent("other")
    server = app.dev()
    [approval] = park(server)
    before = store.logs()

    for approve in ["true", 1, None]:
        assert "approve" in error(decide(server, approval, approve), 400)
    assert "2000" in error(decide(server, approval, reason="x" * 2001), 400)
    for unknown in ["0" * 32, "short", approval.upper()]:
        assert refusal(decide(server, unknown)) == (404, "not_found")
    assert refusal(decide(server, approval, agent="other")) == (404, "not_found")
    assert store.logs() == before

    assert server.delete("agents/main/sessions/s").status_code == 204
    assert refusal(decide(server, approval)) == (404, "not_found")
    assert (store.everything(), mailer.sent) == ([], [])
