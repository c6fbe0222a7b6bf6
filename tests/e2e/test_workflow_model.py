"""Workflows that a model writes and follows with its five tools, on both drivers."""

import uuid

import pytest

from support.client import ok, refusal
from support.workflows import Agents, Workflow, approval, ask, echo, task, tool_result, wait

ENABLED = {"enabled": True, "exclude": ["refuse"], "subagents": [{"agent": "helper"}]}
AGENTS = Agents(
    main={"workflows": ENABLED},
    helper={"builtin_endpoints": None},
    outsider={},
)
HOUR = wait("hour", "PT1H")


@pytest.fixture
def session():
    return uuid.uuid4().hex


@pytest.fixture
def call(site, session):
    return lambda tool, **arguments: tool_result(site.server, tool, arguments, session=session)


@pytest.fixture
def start(site, session, call):
    def start(*tasks):
        [(key, value)] = call("start_workflow", tasks=tasks).items()
        assert key == "workflow_id", value
        return Workflow(site, value, f"agents/main/workflows/{value}", session, {})

    return start


def test_the_model_is_offered_five_tools_and_told_what_a_plan_may_use(site):
    site.server.ask("hi")

    sent = site.model.requests[-1]
    assert {name for name in sent.tools if "workflow" in name} == {
        "start_workflow",
        "get_workflow_status",
        "list_workflows",
        "cancel_workflow",
        "terminate_workflow",
    }
    assert "echo" not in sent.tools
    assert "- echo: Gives `value` back" in sent.instructions
    assert "- helper: The helper agent." in sent.instructions
    assert "- refuse" not in sent.instructions


def test_the_tools_and_the_routes_give_one_envelope(site, session, call, start):
    flow = start(echo("a", "owls"), ask("b", "helper", "about ${a.result}", "a"))
    status = flow.ended("Completed")
    headers, query = {"x-ms-session-id": session}, {"workflow_id": flow.id}

    assert status["output"] == {
        "results": {"a": "owls", "b": {"agent": "helper", "text": "echo[1]: about owls"}}
    }
    assert call("get_workflow_status", **query) == status
    assert call("list_workflows") == {"workflows": [status]}
    assert ok(site.server.get("agents/main/workflows", headers=headers)) == {"workflows": [status]}
    assert ok(site.server.get("agents/main/workflows")) == {"workflows": []}
    route = "agents/main/workflow-status"
    assert ok(site.server.get(route, params=query, headers=headers)) == status
    assert refusal(site.server.get(route, params=query))[0] == 400
    assert refusal(site.server.get(route, params=query, headers={"x-ms-session-id": "x"}))[0] == 404


def test_the_model_cancels_and_terminates(call, start):
    first, second = start(HOUR), start(HOUR)

    canceled = call("cancel_workflow", workflow_id=first.id, reason="no need")
    terminated = call("terminate_workflow", workflow_id=second.id, reason="wrong")

    assert canceled == {"workflow_id": first.id, "cancel_requested": True}
    assert terminated == {"workflow_id": second.id, "terminated": True}
    assert first.ended("Canceled")["output"]["reason"] == "no need"
    assert second.ended("Terminated")["output"] == "wrong"


def test_another_sessions_model_cannot_reach_a_workflow(site, start):
    flow = start(HOUR)

    for tool in ("get_workflow_status", "cancel_workflow", "terminate_workflow"):
        assert tool_result(site.server, tool, {"workflow_id": flow.id})["status"] == 404
    assert tool_result(site.server, "list_workflows", {}) == {"workflows": []}
    assert flow.status()["runtime_status"] == "Running"


def test_a_rejected_plan_lists_every_flaw_with_its_fix_and_starts_nothing(call):
    tasks = [
        echo("a", "${b.result}"),
        wait("b", "soon"),
        task("c", "d", tool="echo", argz={}),
        task("d", "c", tool="echo"),
    ]

    rejection = call("start_workflow", tasks=tasks)

    assert rejection["error"].splitlines() == [
        "The plan was not started. Mend this and call again:",
        "tasks.1.duration (task b): `duration` is not valid; "
        "it must be a duration such as PT30S, PT5M or P1D, from 0.001 to 86400 seconds",
        "tasks.2.argz (task c): the key `argz` does not belong here; did you mean `args`?",
        "tasks.0.args.value (task a): `${b.result}` is of a task that this one does not wait for; "
        "add `b` to `depends_on`",
        "tasks.2.depends_on (task c): these tasks wait for each other in a cycle: c, d; "
        "remove one of their dependencies",
    ]
    assert (rejection["error_code"], rejection["node_id"]) == ("workflow_reference_unresolved", "a")
    assert call("list_workflows") == {"workflows": []}


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([task("a", tool="refuse")], "there is no workflow tool `refuse`"),
        ([task("a", tool="greet")], "there is no workflow tool `greet`"),
        ([echo("a", 1, undo={"tool": "refuse"})], "there is no workflow tool `refuse`"),
        ([ask("a", "outsider", "hi")], "may not use an agent `outsider`; use one of `helper`"),
        ([ask("a", "helper", "hi", session="s")], "`session` does not belong here"),
        ([approval("a")], "there is no type of task `approval`"),
        ([wait("a", "PT25H")], "to 86400 seconds"),
        ([echo(f"t{n}", n) for n in range(51)], "1 to 50 tasks"),
    ],
)
def test_a_model_is_held_to_what_its_agent_grants(call, tasks, cause):
    assert cause in call("start_workflow", tasks=tasks)["error"]


def test_a_conversation_has_ten_active_workflows_at_most(call, start):
    flows = [start(HOUR) for _ in range(10)]

    refused = call("start_workflow", tasks=[HOUR])

    assert (refused["active"], refused["limit"]) == (10, 10)
    call("cancel_workflow", workflow_id=flows[0].id)
    assert start(echo("a", 1)).results() == {"a": 1}
