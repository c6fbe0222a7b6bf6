"""What a stop or an erasure does to tasks that wait, on both drivers."""

import time

import pytest

from support.client import ok, refusal
from support.python import write_tools
from support.workflows import Agents, approval, ask, task

CHARGE = """
@workflow_tool
async def charge(args, context: ToolContext):
    task, folder = current_workflow_task_context(), Path(os.environ["TEST_FOLDER"])
    with (folder / task.workflow_id).open("a") as calls:
        calls.write(task.node_instance_id + "\\n")
    while not (folder / f"{task.workflow_id}.released").exists():
        await asyncio.sleep(0.02)
"""


class WithCharge(Agents):
    def write(self, app):
        super().write(app)
        write_tools(app, CHARGE, "charge")


AGENTS = WithCharge(chatty={"builtin_endpoints": {"chat_api": True}})
AGENTS.plan("each", task("c", tool="charge", for_each="${input.items}"))
AGENTS.plan(
    "named", ask("job", "chatty", "@call greet {}", session="${input.s}"), approval=["greet"]
)
AGENTS.plan("line", ask("job", "chatty", "${input.prompt}", session="${input.s}"))
AGENTS.plan("sign", approval("sign", timeout="P1D", on_timeout="continue"))


def stop(flow, slug, how):
    erase = f"agents/{slug}/sessions/{flow.session}"
    assert (flow.site.server.delete(erase) if how == "erase" else flow.post(how)).is_success


def let_the_rest_queue_up():
    """Nothing shows that a task waits for its turn. Too short a pause fails no test."""
    time.sleep(0.5)


@pytest.mark.parametrize("how", ["cancel", "terminate", "erase"])
def test_no_tool_that_waits_for_the_state_begins_after_a_stop(site, how):
    flow = site.begin("each", {"items": [1, 2, 3]})
    flow.until(lambda _: flow.calls, "the first call")
    let_the_rest_queue_up()

    stop(flow, "each", how)
    flow.release()

    later = site.begin("each", {"items": [1, 2, 3]})
    later.release()
    later.results()
    assert (len(flow.calls), len(later.calls)) == (1, 3)


def test_erasing_a_workflow_cancels_its_run_in_a_named_session(site):
    flow = site.begin("named", {"s": "kept"})
    [asked] = flow.waiting()

    stop(flow, "named", "erase")

    late = site.server.post(
        f"agents/named/approvals/{asked['approval_id']}", json={"approve": True}
    )
    assert refusal(late) == (409, "not_running")
    ok(
        site.server.post(
            "agents/chatty/chat", json={"prompt": "hi"}, headers={"x-ms-session-id": "kept"}
        )
    )


def test_a_run_that_waited_for_its_session_is_cancelled_after_an_erasure(site):
    first = site.begin("line", {"s": "busy", "prompt": "@hold first"})
    site.model.gate("first").wait_until_reached()
    second = site.begin("line", {"s": "busy", "prompt": "@hold never"})
    let_the_rest_queue_up()

    stop(second, "line", "erase")
    site.model.gate("first").release()

    first.results()
    site.begin("line", {"s": "busy", "prompt": "hi"}).results()


def test_a_task_fails_when_its_parked_run_is_cancelled(site):
    flow = site.begin("named", {"s": "cancelled"})
    flow.waiting()

    ok(site.server.post("agents/chatty/sessions/cancelled/cancel"))

    assert flow.ended("Failed")["output"].endswith("its run was cancelled (subagent_cancelled)")


@pytest.mark.parametrize("slug", ["named", "line"])
def test_a_task_fails_when_its_conversation_is_erased_which_stays_erased(site, slug):
    flow = site.begin(slug, {"s": slug, "prompt": "@hold erased"})
    if slug == "named":
        flow.waiting()
    else:
        site.model.gate("erased").wait_until_reached()

    assert site.server.delete(f"agents/chatty/sessions/{slug}").status_code == 204

    assert flow.ended("Failed")["output"].endswith("conversation was erased (subagent_cancelled)")
    assert refusal(site.server.get(f"agents/chatty/sessions/{slug}")) == (404, "not_found")


def test_an_answer_cannot_pass_for_a_timeout(site):
    flow = site.begin("sign")

    assert flow.post("events/sign", {"timed_out": True}).status_code == 400

    flow.send("sign", {"approve": True})
    assert flow.results() == {"sign": {"approve": True}}
