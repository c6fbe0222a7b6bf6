"""What a written plan does, which must be the same on both drivers."""

import json
import uuid
from unittest.mock import ANY

from support.app import trigger
from support.client import error, ok, refusal
from support.host import queue_message
from support.workflows import Agents, Workflow, approval, ask, echo, equals, task, usage, wait

AGENTS = Agents(helper={"builtin_endpoints": None})
RETRY = {"max_attempts": 3, "backoff": {"initial": "PT0.05S", "multiplier": 2, "max": "PT1S"}}


@AGENTS.plan(
    "relay",
    ask("first", "helper", "about ${input.topic}"),
    approval("go", "first"),
    ask("second", "helper", "${first.result.text}!", "go"),
)
def test_the_status_shows_progress_and_sums_usage(site):
    flow = site.begin("relay", {"topic": "owls"})

    assert flow.until(lambda status: status["waiting_for"], "the approval") == {
        "workflow_id": flow.id,
        "runtime_status": "Running",
        "custom_status": "1/3 tasks done, running=go",
        "output": None,
        "created_time": ANY,
        "last_updated_time": ANY,
        "usage": usage(1),
        "tasks": [
            {"id": "first", "type": "sub_agent", "depends_on": [], "state": "completed"},
            {"id": "go", "type": "approval", "depends_on": ["first"], "state": "running"},
            {"id": "second", "type": "sub_agent", "depends_on": ["go"], "state": "pending"},
        ],
        "waiting_for": [{"task": "go", "event": "go", "roles": [], "deadline": None}],
    }
    flow.send("go", {"ok": True})
    status = flow.ended("Completed")
    assert (status["custom_status"], status["usage"]) == ("3/3 tasks done", usage(2))
    assert status["output"]["results"] == {
        "first": {"agent": "helper", "text": "echo[1]: about owls"},
        "go": {"ok": True},
        "second": {"agent": "helper", "text": "echo[1]: echo[1]: about owls!"},
    }


@AGENTS.plan(
    "data",
    echo("whole", "${input}"),
    echo("part", "${whole.result.list.1}", "whole"),
    echo("text", "<${whole.result.text}> ${whole.result.list} ${workflow.id}", "whole"),
)
def test_data_stays_data(site):
    given = {"text": "${input} $HOME ${ é", "list": [1.0, 2**53 + 1], "at": "2026-01-05T09:00:00Z"}

    flow = site.begin("data", given)

    assert flow.results() == {
        "whole": given,
        "part": 2**53 + 1,
        "text": f"<${{input}} $HOME ${{ é> [1.0, {2**53 + 1}] {flow.id}",
    }


@AGENTS.plan(
    "branches",
    wait("hour", "PT1H"),
    echo("slow", 0, hold=True),
    echo("a", 1),
    echo("b", "${a.result}", "a"),
    echo("never", 2, "hour"),
)
def test_other_branches_go_on_while_one_waits_and_a_cancel_keeps_their_results(site):
    flow = site.begin("branches")
    flow.until(lambda status: status["custom_status"] == "2/5 tasks done, running=hour,slow", "b")

    ok(flow.post("cancel", {"reason": "enough"}))
    flow.release()

    assert flow.ended("Canceled")["output"] == {
        "results": {"a": 1, "b": 1},
        "canceled": True,
        "reason": "enough",
        "completed_count": 2,
        "total_count": 5,
    }
    assert refusal(flow.post("cancel")) == (409, "not_running")
    assert "never" not in flow.calls


def test_a_terminated_workflow_gives_only_the_reason(site):
    flow = site.begin("relay", {"topic": "owls"})
    flow.waiting()

    ok(flow.post("terminate", {"reason": "wrong topic"}))

    assert flow.ended("Terminated")["output"] == "wrong topic"
    assert refusal(flow.post("events/go")) == (409, "not_running")


@AGENTS.plan(
    "loop",
    echo("each", "${index}:${item.n}", for_each="${input.items}", when=equals("${item.on}", True)),
    echo("unless", 1, when=equals("${input.flag}", 1)),
    echo("after", "${unless.result}", "each", "unless"),
)
def test_elements_keep_their_order_and_a_skip_does_not_spread(site):
    items = [{"n": "a", "on": True}, {"n": "b", "on": False}, {"n": "c", "on": True}]

    flow = site.begin("loop", {"items": items, "flag": "1"})

    assert flow.results() == {
        "each": [
            {"index": 0, "status": "completed", "result": "0:a"},
            {"index": 1, "status": "skipped", "result": None},
            {"index": 2, "status": "completed", "result": "2:c"},
        ],
        "unless": None,
        "after": None,
    }
    assert sorted(flow.calls) == ["after", "each[0]", "each[2]"]


def test_a_fan_out_of_fifty_calls_each_element_once(site):
    flow = site.begin("loop", {"items": [{"n": n, "on": True} for n in range(50)], "flag": 0})

    assert [each["result"] for each in flow.results()["each"]] == [f"{n}:{n}" for n in range(50)]
    assert len(flow.calls) == 51


def test_input_that_does_not_fit_the_plan_fails_it_and_names_the_reference(site):
    output = site.begin("loop", {"items": "abc", "flag": 0}).ended("Failed")["output"]

    assert (output["error_code"], output["node_id"], output["path"]) == (
        "workflow_iteration_not_array",
        "each",
        "${input.items}",
    )
    assert site.begin("relay").ended("Failed")["output"] == (
        "task first failed: ${input.topic} has no value (workflow_reference_unresolved)"
    )


def test_a_failure_is_logged(site):
    flow = site.begin("relay")

    line = site.server.process.wait_for_output(f".*workflow failed.*{flow.id}.*").group()

    assert line.split("workflow failed ")[1] == (
        f'agent="relay" workflow="{flow.id}" task="first" code="workflow_reference_unresolved" '
        'cause="${input.topic} has no value"'
    )


@AGENTS.plan(
    "retried",
    task("flaky", tool="count", args={"failures": "${input.failures}"}, execution={"retry": RETRY}),
)
def test_a_retryable_error_is_tried_again_until_the_attempts_are_spent(site):
    lucky, unlucky = (site.begin("retried", {"failures": failures}) for failures in (2, 3))

    assert lucky.results() == {"flaky": 3}
    assert unlucky.ended("Failed")["output"] == "task flaky failed: attempt 3 (busy)"
    assert unlucky.calls == ["flaky"] * 3


@AGENTS.plan(
    "bearable",
    task("refused", tool="refuse", execution={"retry": RETRY, "continue_on_error": True}),
    echo("late", 0, hold=True, execution={"timeout": "PT1S", "continue_on_error": True}),
    ask("broken", "helper", "@fail 400", execution={"continue_on_error": True}),
    ask("mute", "helper", "@hold mute", execution={"timeout": "PT1S", "continue_on_error": True}),
)
def test_continue_on_error_makes_the_failure_the_result(site):
    flow = site.begin("bearable")

    assert {
        name: (r["failed"], r["error_code"], r["kind"]) for name, r in flow.results().items()
    } == {
        "refused": (True, "sold_out", "handler_terminal"),
        "late": (True, "workflow_task_timeout", "handler_transient"),
        "broken": (True, "workflow_task_execution_unknown", "execution_unknown"),
        "mute": (True, "workflow_task_timeout", "handler_transient"),
    }
    assert flow.calls.count("refused") == 1


@AGENTS.plan(
    "saga",
    echo("a", 1, undo={"tool": "echo", "args": {"value": "${a.result}"}}),
    echo("b", 2, "a", undo={"tool": "refuse"}),
    echo("slow", 3, "b", hold=True, undo={"tool": "echo"}),
    task("c", "b", tool="refuse", undo={"tool": "echo"}),
)
def test_a_failure_waits_for_what_runs_and_undoes_in_reverse_past_an_undo_that_fails(site):
    flow = site.begin("saga")
    flow.until(lambda status: status["tasks"][3]["state"] == "failed", "c to fail")

    flow.release()

    status = flow.ended("Failed")
    assert status["output"] == "task c failed: none left (sold_out)"
    assert status["undo"] == [
        {"task": "slow", "state": "completed"},
        {"task": "b", "state": "failed", "error": "task b.undo failed: none left (sold_out)"},
        {"task": "a", "state": "completed"},
    ]
    assert flow.calls[4:] == ["slow.undo", "b.undo", "a.undo"]


def polling(until, most):
    repeat = {"every": "PT0.05S", "until": equals("${poll.result}", until), "max": most}
    return task("poll", tool="count", repeat=repeat)


@AGENTS.plan("patient", polling(until=3, most=3))
@AGENTS.plan("impatient", polling(until=3, most=2))
def test_a_task_repeats_until_its_condition_holds_or_max_is_reached(site):
    patient, impatient = site.begin("patient"), site.begin("impatient")

    assert patient.results() == {"poll": 3}
    assert impatient.ended("Failed")["output"].endswith("2 rounds (workflow_repeat_exhausted)")
    assert impatient.calls == ["poll"] * 2


@AGENTS.plan("early", echo("slow", 0, hold=True), approval("go", "slow", timeout="P30D"))
def test_an_early_event_is_kept_and_the_first_one_wins(site):
    flow = site.begin("early")

    flow.send("go", {"n": 1})
    assert refusal(flow.post("events/go", {"n": 2})) == (409, "already_decided")
    flow.release()

    assert flow.results()["go"] == {"n": 1}


def test_a_bad_event_is_refused_and_the_workflow_still_waits(site):
    flow = site.begin("early")
    flow.release()
    flow.waiting()

    assert refusal(flow.post("events/og")) == (404, "not_found")
    assert "not JSON" in error(site.server.post(f"{flow.url}/events/go", content="{"), 400)
    assert refusal(flow.post("events/go", "x" * 300_000)) == (413, "too_large")
    assert refusal(site.server.get(flow.url[:-32] + "0" * 32)) == (404, "not_found")
    flow.send("go")
    assert flow.results()["go"] == {}


@AGENTS.plan("strict", approval("go", timeout="PT0.2S"))
@AGENTS.plan("lenient", approval("go", timeout="PT0.2S", on_timeout="continue"))
def test_a_deadline_fails_the_plan_unless_it_says_to_continue(site):
    strict, lenient = site.begin("strict"), site.begin("lenient")

    assert strict.ended("Failed")["output"].endswith("(workflow_approval_timeout)")
    assert lenient.results() == {"go": {"timed_out": True}}
    assert (strict.post("events/go").status_code, lenient.post("events/go").status_code) == (
        409,
        409,
    )


@AGENTS.plan(
    "talk",
    ask("one", "helper", "one", session="${input.key}"),
    ask("two", "helper", "two", "one", session="${input.key}"),
)
def test_tasks_with_a_session_continue_one_conversation_across_workflows(site):
    texts = [site.begin("talk", {"key": "k"}).results()["two"]["text"] for _ in range(2)]

    assert texts == ["echo[2]: two", "echo[4]: two"]


def test_a_repeated_request_starts_no_second_workflow(site):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    first = site.begin("retried", {"failures": 0}, **key)
    first.results()

    again = site.begin("retried", {"failures": 0}, **key)

    assert (again.id, again.results(), again.calls) == (first.id, {"flaky": 1}, ["flaky"])


@AGENTS.plan(
    "orders",
    echo("seen", "${input.body_json.sku}"),
    trigger=trigger("queue_trigger", queue_name="orders", connection="AzureWebJobsStorage"),
)
def test_a_redelivered_trigger_starts_no_second_workflow(site):
    body = json.dumps({"sku": "A1"})
    if site.durable:
        for delivery in (1, 2):
            ok(site.server.invoke("orders", queue_message(body.encode(), "m1", delivery)))
    else:
        # `dev` redelivers only what failed, so here the event comes once.
        assert site.server.post("admin/functions/orders", json={"input": body}).is_success

    def listed():
        return ok(site.server.get("ops/orders/workflows"))["workflows"]

    [found] = site.server.process.wait_until(listed, "the workflow")
    flow = Workflow(
        site, found["workflow_id"], f"ops/orders/workflows/{found['workflow_id']}", "", {}
    )
    assert (flow.results(), flow.calls) == ({"seen": "A1"}, ["seen"])
