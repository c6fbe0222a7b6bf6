"""examples/support-desk, with its own back end."""

import json
import shutil
import sys

import pytest

from support.app import REPOSITORY
from support.client import error, ok
from support.process import Process

EXAMPLE = REPOSITORY / "examples/support-desk"
KETTLE = {"item": "Kettle", "total": "39.00 EUR", "status": "delivered"}
REFUND = 'refund_order {"order_id": "A-100", "reason": "It leaks."}'


@pytest.fixture
def desk(bare_app, tmp_path):
    ignored = shutil.ignore_patterns(".*", "local.settings.json")
    shutil.copytree(EXAMPLE, bare_app.root, ignore=ignored, dirs_exist_ok=True)
    key = {"ORDERS_KEY": "local-orders-key"}
    (folder := tmp_path / "backend").mkdir()
    backend = Process([sys.executable, EXAMPLE / "backend/orders.py", "0"], folder, key)
    try:
        url = backend.wait_for_output(r"(http://\S+)/\n").group(1)
        bare_app.settings |= key | {"ORDERS_URL": url}
        yield bare_app
    finally:
        backend.kill()


def signed_in(user, roles=""):
    return {"x-agenthost-user": user} | ({"x-agenthost-roles": roles} if roles else {})


def test_the_example_has_no_problems(desk):
    report = json.loads(desk.run("check", "--json").stdout)

    assert report["problems"] == []
    assert [sorted(agent["tools"]) for agent in report["agents"]] == [
        ["end_conversation", "get_order", "list_orders", "note_problem", "refund_order"]
    ]


def test_customers_are_kept_apart_and_finance_decides_on_a_refund(desk, app, model):
    host = app.handler()
    prefix = "agents/support"

    def chat(user, call):
        return ok(host.chat(f"@call {call}", agent="support", headers=signed_in(user)))

    def result(user, call):
        return chat(user, call)["response"].removeprefix("results: ")

    def decide(*who):
        url = f"{prefix}/approvals/{approval['approval_id']}"
        return host.post(url, headers=signed_in(*who), json={"approve": True})

    error(host.chat("hi", agent="support"), 401)
    assert list(json.loads(result("alice", "list_orders {}"))) == ["A-100", "A-101"]
    assert list(json.loads(result("bob", 'list_orders {"customer_id": "alice"}'))) == ["B-200"]
    assert result("bob", 'get_order {"order_id": "A-100"}').startswith("Error: HTTP 404")
    assert "customer_id" not in json.dumps(model.requests[-1].body["tools"])

    chat("alice", 'note_problem {"order_id": "A-100", "problem": "It leaks."}')
    session = chat("alice", 'note_problem {"order_id": "A-101", "problem": "Late."}')["session_id"]
    state = f"{prefix}/sessions/{session}/state"
    problems = {"A-100": "It leaks.", "A-101": "Late."}
    assert ok(host.get(state, headers=signed_in("alice"))) == {"problems": problems}
    error(host.get(state, headers=signed_in("bob")), 404)

    [approval] = chat("alice", REFUND)["approvals"]
    error(decide("alice"), 403)
    error(decide("bob"), 404)
    decided = ok(decide("clerk", "Finance"))
    assert decided == {"status": "completed", "approve": True, "decided_by": "clerk"}
    refunded = KETTLE | {"status": "refunded", "reason": "It leaks."}
    assert host.history(session, agent="support", headers=signed_in("alice"))[-1] == (
        "assistant",
        f"results: {json.dumps(refunded)}",
    )


def test_the_readmes_walk_needs_no_model(desk):
    alice = desk.dev("--user", "alice")
    assert "Kettle" in alice.ask("/tool list_orders {}", agent="support")
    [approval] = ok(alice.chat(f"/tool {REFUND}", agent="support"))["approvals"]
    alice.process.kill()

    clerk = desk.dev("--user", "clerk", "--role", "Finance")
    url = f"agents/support/approvals/{approval['approval_id']}"
    assert ok(clerk.post(url, json={"approve": True}))["status"] == "completed"
    clerk.process.kill()

    alice = desk.dev("--user", "alice")
    assert "refunded" in alice.ask('/tool get_order {"order_id": "A-100"}', agent="support")
