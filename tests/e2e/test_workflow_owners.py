"""Ownership, roles, approvals and erasure inside workflows, on both drivers."""

import json

from support.client import ok, refusal
from support.process import eventually
from support.sign_in import TRUSTED_HEADER, user
from support.workflows import Agents, approval, ask, echo, task, usage

AGENTS = Agents(helper={"builtin_endpoints": None})
ANN, BOB, FAY = user("ann"), user("bob"), user("fay", "Finance")
FINANCE = {"auth": TRUSTED_HEADER, "approval": {"echo": ["Finance"]}}


@AGENTS.plan("own", approval("go"), task("who", "go", tool="whoami"), auth=TRUSTED_HEADER)
def test_another_user_can_neither_see_nor_move_a_workflow(site):
    flow = site.begin("own", **user("ann", "Sales"))

    for stranger in (BOB, FAY, user("ann", tenant="other")):
        assert refusal(site.server.get(flow.url, headers=stranger)) == (404, "not_found")
        for action in ("events/go", "events/other", "cancel", "terminate"):
            assert refusal(flow.post(action, headers=stranger)) == (404, "not_found")
    assert site.server.get(flow.url).status_code == 401
    assert ok(site.server.get(f"ops/own/workflows/{flow.id}"))["runtime_status"] == "Running"

    flow.send("go")
    assert flow.results()["who"] == ["ann", ["Sales"]]


@AGENTS.plan("expense", approval("sign", roles=["Finance"]), auth=TRUSTED_HEADER)
def test_an_event_with_roles_is_for_their_holders_in_the_owners_tenant(site):
    flow = site.begin("expense", **ANN)

    assert refusal(flow.post("events/sign")) == (403, "forbidden")
    for stranger in (BOB, user("fay", "Finance", tenant="other")):
        assert refusal(flow.post("events/sign", headers=stranger)) == (404, "not_found")
    assert refusal(flow.post("cancel", headers=FAY)) == (404, "not_found")
    flow.send("sign", {"ok": True}, FAY)

    assert flow.results() == {"sign": {"ok": True}}


@AGENTS.plan("payout", echo("pay", 1), auth=TRUSTED_HEADER, tool_roles={"echo": ["Finance"]})
def test_a_tool_with_roles_runs_only_for_an_owner_who_has_one(site):
    allowed, refused = site.begin("payout", **FAY), site.begin("payout", **ANN)

    assert allowed.results() == {"pay": 1}
    assert refused.ended("Failed")["output"].endswith("(workflow_task_authorization)")
    assert refused.calls == []


@AGENTS.plan("refund", echo("pay", "${input.sum}"), **FINANCE)
def test_a_guarded_tool_task_runs_only_once_it_is_approved(site):
    approved, refused = (site.begin("refund", {"sum": 5}, **ANN) for _ in range(2))
    [gate] = approved.waiting()
    assert (gate["tool_name"], gate["roles"]) == ("echo", ["Finance"])
    assert (json.loads(gate["arguments"])["value"], approved.calls) == (5, [])
    assert refusal(approved.post(f"events/{gate['event']}", {"approve": True}))[0] == 403
    assert refusal(approved.post(f"events/{gate['event']}", {"approve": "yes"}, FAY))[0] == 400

    approved.send(gate["event"], {"approve": True}, FAY)
    refused.send(gate["event"], {"approve": False, "reason": "Too much."}, FAY)

    assert approved.results() == {"pay": 5}
    assert "Too much." in refused.ended("Failed")["output"]
    assert refused.calls == []
    again = approved.post(f"events/{gate['event']}", {"approve": False}, FAY)
    assert refusal(again) == (409, "already_decided")


@AGENTS.plan(
    "delegated",
    ask("job", "helper", "@call greet {}"),
    auth=TRUSTED_HEADER,
    approval={"greet": ["Finance"]},
)
def test_the_plans_rules_bind_its_agents_whose_approvals_are_decided_at_its_route(site):
    flow = site.begin("delegated", **ANN)
    [asked] = flow.waiting()
    assert (asked["task"], asked["tool_name"]) == ("job", "greet")
    route = f"agents/delegated/approvals/{asked['approval_id']}"
    listed = ok(site.server.get("ops/delegated/approvals"))["approvals"]
    assert asked["approval_id"] in [each["approval_id"] for each in listed]

    assert site.server.post(route, json={"approve": True}, headers=BOB).status_code == 404
    assert site.server.post(route, json={"approve": True}, headers=ANN).status_code == 403
    ok(site.server.post(route, json={"approve": True}, headers=FAY))

    status = flow.ended("Completed")
    assert status["output"]["results"]["job"]["text"] == "results: hello ann"
    assert status["usage"] == usage(2)


def test_a_cancel_withdraws_the_approvals_of_its_agents(site):
    flow = site.begin("delegated", **ANN)
    [asked] = flow.waiting()

    ok(flow.post("cancel"))

    route = f"agents/delegated/approvals/{asked['approval_id']}"
    late = site.server.post(route, json={"approve": True}, headers=FAY)
    assert refusal(late) == (409, "not_running")


@AGENTS.plan(
    "private",
    ask("job", "helper", "${input.secret}"),
    approval("go", "job", timeout="P1D"),
    auth=TRUSTED_HEADER,
)
def test_erasing_a_session_erases_its_workflows_in_durable_too(site):
    before = set(site.store.everything())
    running, finished = (site.begin("private", {"secret": "s3cret"}, **ANN) for _ in range(2))
    finished.send("go", {"note": "s3cret"})
    finished.results()
    running.waiting()
    if site.durable:
        assert "s3cret" not in str(site.durable.history(finished.id))

    for flow in (running, finished):
        erased = site.server.delete(f"agents/private/sessions/{flow.session}", headers=ANN)
        assert erased.status_code == 204
        assert refusal(site.server.get(flow.url, headers=ANN)) == (404, "not_found")

    if site.durable:
        eventually(
            lambda: not any(site.durable.status(f.id) for f in (running, finished)), "a purge"
        )
    assert set(site.store.everything()) - before == set()


@AGENTS.plan("busy", ask("job", "helper", "@hold erased"), echo("after", 1, "job"))
def test_a_workflow_that_is_erased_inside_a_task_leaves_nothing_and_goes_no_further(site):
    before = set(site.store.everything())
    flow = site.begin("busy")
    site.model.gate("erased").wait_until_reached()

    assert site.server.delete(f"agents/busy/sessions/{flow.session}").status_code == 204
    site.model.gate("erased").release()

    if site.durable:
        eventually(lambda: site.durable.status(flow.id) is None, "a purge")
    site.server.process.wait_for_output("run failed: the session was erased")
    assert (set(site.store.everything()) - before, flow.calls) == (set(), [])
