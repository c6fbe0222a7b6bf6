"""`@workflow_tool` functions, called by plans on a real Python."""

import json

import pytest

from support.app import trigger
from support.client import error, ok
from support.process import eventually
from support.python import check, script, value, wait_for_file, write_tools
from support.sign_in import TRUSTED_HEADER, chat_api, user

CONTROLS = [
    "start_workflow",
    "get_workflow_status",
    "list_workflows",
    "cancel_workflow",
    "terminate_workflow",
]
THREE_ATTEMPTS = {
    "max_attempts": 3,
    "backoff": {"initial": "PT0.01S", "multiplier": 1, "max": "PT0.01S"},
}


def task(tool, args=None, **more):
    return {"id": tool, "tool": tool, "args": args or {}, **more}


def bearable(tool, args=None, **execution):
    return task(tool, args, execution={"continue_on_error": True, **execution})


def plan_agent(app, *tasks, stem="main", **front):
    app.agent(stem, trigger=trigger("http_trigger", route=stem), plan=tasks, **front)


def start(server, stem="main"):
    reply = server.post(stem, json={})
    assert reply.status_code == 202, reply.text
    return reply.json()["status_url"]


def status_when(server, url, holds, **options):
    def look():
        status = ok(server.get(url, **options))
        return holds(status) and status

    return eventually(look, "the workflow")


def ending(server, url, **options):
    return status_when(server, url, lambda it: it["runtime_status"] != "Running", **options)


def results(app, source, *tasks, **front):
    write_tools(app, source)
    plan_agent(app, *tasks, **front)
    server = app.dev()
    status = ending(server, start(server))
    assert status["runtime_status"] == "Completed", status
    return status["output"]["results"]


def without_fixes(problems):
    return [problem.partition("; ")[0] for problem in problems]


def failed(kind, code, message):
    return {"failed": True, "error_code": code, "error": message, "kind": kind}


def test_a_tool_gets_one_dict_or_what_its_chat_tool_would(app):
    source = """
        from typing import Annotated
        class Order(BaseModel):
            count: int
        @workflow_tool
        def plain(args: "OnlyForTypeCheckers"): return args
        @workflow_tool(name="renamed")
        async def awaited(args): return await asyncio.sleep(0, [args, None])
        @workflow_tool
        def nothing(): ...
        @workflow_tool
        @tool(schema=Order)
        def above(order): return [type(order).__name__, order.count]
        @tool(schema=Order)
        @workflow_tool
        async def below(order): return [type(order).__name__, order.count]
        @tool
        @workflow_tool
        def whole(args: Annotated[dict | None, "All of it"]): return args
        @tool
        @workflow_tool
        def named(count: int): return count
    """
    names = ["plain", "renamed", "nothing", "above", "below", "whole", "named"]

    got = results(app, source, *[task(name, {"count": "2"}) for name in names], tools=False)

    assert got == {
        "plain": {"count": "2"},
        "renamed": [{"count": "2"}, None],
        "nothing": None,
        "above": ["Order", 2],
        "below": ["Order", 2],
        "whole": {"count": "2"},
        "named": 2,
    }


def test_each_error_has_its_kind_and_only_a_transient_one_is_tried_again(app):
    app.settings["CRM_KEY"] = "abcd1234efgh"
    source = """
        def note(name):
            with open(name, "a") as file: file.write("x")
        @workflow_tool
        def busy(args):
            note("busy")
            raise WorkflowRetryableError("crm_busy", "try\\n  later")
        @workflow_tool
        async def refused(args):
            note("refused")
            raise WorkflowTerminalError("crm_refused", "bad key " + os.environ["CRM_KEY"])
        @workflow_tool
        def broken(args):
            note("broken")
            raise ValueError("for the log only")
        class Order(BaseModel):
            count: int
        @workflow_tool
        @tool(schema=Order)
        def strict(order): ...
    """
    names = ["busy", "refused", "broken", "strict"]

    got = results(app, source, *[bearable(name, retry=THREE_ATTEMPTS) for name in names])

    unknown = ("execution_unknown", "workflow_task_execution_unknown")
    assert got == {
        "busy": failed("handler_transient", "crm_busy", "try later"),
        "refused": failed("handler_terminal", "crm_refused", "bad key [CRM_KEY]"),
        "broken": failed(*unknown, "the tool raised ValueError. The details are in the app's log."),
        "strict": failed(*unknown, "invalid arguments: count: Field required"),
    }
    assert [(app.root / name).read_text() for name in names[:3]] == ["xxx", "x", "x"]


def test_a_result_that_is_not_json_fails_the_workflow_whatever_the_plan_says(app):
    kinds = {"nan": "[float('nan')]", "a_set": "{1}", "surrogate": "'\\ud800'"}
    for name, result in kinds.items():
        write_tools(app, f"@workflow_tool\ndef {name}(args): return {result}", name)
        plan_agent(app, bearable(name), stem=name)
    server = app.dev()

    for name in kinds:
        output = ending(server, start(server, name))["output"]
        assert output.startswith(f"task {name} failed: the tool's result is not JSON: ")
        assert output.endswith("(workflow_task_handler_contract)")


def test_the_decorators_policy_wins_and_a_dead_worker_is_transient(app):
    source = """
        pause = WorkflowRetryBackoff(initial="PT0.01S", multiplier=2, max="PT1S")
        @workflow_tool(retry=WorkflowRetryPolicy(max_attempts=2, backoff=pause))
        def crash(args):
            context = current_workflow_task_context()
            if not Path("key").exists():
                Path("key").write_text(context.idempotency_key)
                os._exit(1)
            return [context.max_attempts, context.idempotency_key == Path("key").read_text()]
        @workflow_tool(timeout="PT1S")
        async def slow(args): await asyncio.sleep(600)
    """
    slow = bearable("slow", timeout="PT10M") | {"depends_on": ["crash"]}

    got = results(app, source, task("crash", execution={"retry": {"max_attempts": 1}}), slow)

    late = failed("handler_transient", "workflow_task_timeout", "no result within 1 s")
    assert got == {"crash": [2, True], "slow": late}


def test_a_task_knows_its_place_and_its_owner_and_a_chat_call_has_no_task(app):
    source = """
        @workflow_tool
        def items(args): return ["a", "b"]
        @workflow_tool
        async def note(context: ToolContext, args):
            await asyncio.sleep(0)
            task = current_workflow_task_context()
            context.state.setdefault("seen", []).append(args["item"])
            context.shared.update("n", lambda n: (n or 0) + 1)
            assert task.idempotency_key == context.idempotency_key
            return [task.workflow_id, task.task_id, task.node_instance_id, context.user_id]
        @tool
        def outside(context: ToolContext):
            return [current_workflow_task_context(), context.shared.get("n"), context.state]
    """
    write_tools(app, source)
    app.agent(workflows={"enabled": True}, **chat_api(TRUSTED_HEADER))
    server = app.dev()
    server.headers.update(user("ann") | {"x-ms-session-id": "s"})
    each = {"for_each": "${items.result}", "depends_on": ["items"]}
    tasks = [task("items"), task("note", {"item": "${item}", "user_id": "bob"}, **each)]

    workflow = json.loads(value(server, "start_workflow", tasks=tasks))["workflow_id"]

    got = ending(server, f"agents/main/workflows/{workflow}")["output"]["results"]["note"]
    assert [it["result"] for it in got] == [[workflow, "note", f"note[{n}]", "ann"] for n in (0, 1)]
    no_task, count, state = json.loads(value(server, "outside"))
    assert (no_task, count, sorted(state["seen"])) == (None, 2, ["a", "b"])


def test_the_model_is_told_of_public_tools_whatever_it_may_call_itself(app, model):
    source = '''
        @workflow_tool
        @tool
        def ship(args):
            """Ships an order."""
        @workflow_tool(description="Bills it.")
        def bill(args): ...
        @workflow_tool(public=False)
        def hidden(args): ...
    '''
    write_tools(app, source)
    app.agent(workflows={"enabled": True}, tools={"exclude": ["ship"]})

    reply = ok(app.dev().chat(script("start_workflow", tasks=[task("hidden")])))

    assert check(app) == (CONTROLS, [])
    assert "there is no workflow tool `hidden`" in reply["tool_calls"][0]["result"]
    told = json.dumps(model.requests[0].body)
    assert "- bill: Bills it.\\n- ship: Ships an order." in told
    assert "- hidden" not in told


@pytest.mark.parametrize(
    ("decorator", "front"),
    [
        ("@tool(approval_mode='always_require')", {}),
        ("", {"approval": ["pay"]}),
        ("@tool(name='pay_now')", {"approval": ["pay_now"]}),
    ],
)
def test_a_guarded_tool_waits_for_approval_in_a_plan_too(app, decorator, front):
    write_tools(app, f"{decorator}\n@workflow_tool\ndef pay(args): Path('paid').write_text('yes')")
    plan_agent(app, task("pay"), **front)
    assert check(app)[1] == []
    server = app.dev()
    url = start(server)

    [gate] = status_when(server, url, lambda it: it["waiting_for"])["waiting_for"]

    assert (gate["tool_name"], (app.root / "paid").exists()) == ("pay", False)
    assert server.post(f"{url}/events/{gate['event']}", json={"approve": True}).is_success
    assert wait_for_file(app, "paid") == "yes"


def test_check_names_each_tool_that_is_left_out(app):
    source = """
        @workflow_tool
        def step(args): return "first"
        @workflow_tool(name="step")
        def second(args): ...
        @workflow_tool
        def start_workflow(args): ...
        @workflow_tool(timeout="soon")
        def hasty(args): ...
        @workflow_tool(retry=WorkflowRetryPolicy(max_attempts=2))
        def eager(args): ...
        @workflow_tool
        def greedy(args, more): ...
    """

    assert results(app, source, task("step")) == {"step": "first"}

    out = "the workflow tool `{}` is left out:".format
    assert without_fixes(check(app)[1]) == [
        "tools/kit.py:4 warning: another workflow tool is named `step`, so this one is left out",
        f"tools/kit.py:6 warning: {out('start_workflow')} that name is reserved",
        f"tools/kit.py:8 error: {out('hasty')} `timeout` is not valid",
        f"tools/kit.py:10 error: {out('eager')} more than one attempt needs a `backoff`",
        "tools/kit.py:12 error: no plan can call `greedy`: "
        "TypeError: it takes more than the task's `args`",
    ]


def test_the_record_has_workflow_tools_and_without_python_no_plan_starts(app, model):
    write_tools(app, "@workflow_tool(description='One step.')\ndef step(args): ...")
    app.agent(workflows={"enabled": True})
    app.sync()
    missing = str(app.scratch / "no-python")

    app.handler(AGENTHOST_PYTHON=missing).ask("hi")
    (app.root / "handler.tools.json").unlink()
    refused = app.handler(AGENTHOST_PYTHON=missing).chat("hi")

    assert "- step: One step." in json.dumps(model.requests[0].body)
    assert "Python tools cannot run" in error(refused, 503)


def test_a_plans_guard_may_name_its_agents_tools_and_a_misspelt_one_refuses_runs(app):
    write_tools(app, "@tool\ndef look(): ...\n@workflow_tool\ndef pay(args): ...")
    app.agent("worker")
    ask = {"id": "ask", "type": "sub_agent", "agent": "worker", "task": "Look."}
    plan_agent(app, ask, task("pay"), tools=False, approval=["look", "pya"])

    [problem] = check(app)[1]

    assert "error: `approval` names `pya`, which is no tool" in problem
    assert "`approval` names `pya`" in error(app.dev().post("main", json={}), 503)


def test_no_tool_may_take_the_name_of_a_workflow_control_or_a_handoff(app):
    write_tools(app, "@tool\ndef list_workflows(): ...\n@tool\ndef handoff_to_main(): ...")
    app.agent(workflows={"enabled": True}, team={"pattern": "handoff", "members": ["sales"]})
    app.agent("sales")

    tools, problems = check(app)

    assert tools == ["list_workflows", "handoff_to_main", "handoff_to_sales", *CONTROLS]
    clash = "tools/kit.py:{} error: two tools are named `{}`, so no agent that has both can run"
    assert without_fixes(problems) == [
        clash.format(2, "list_workflows"),
        clash.format(4, "handoff_to_main"),
    ]


def test_a_running_workflow_outlasts_a_file_that_does_not_import(app):
    source = "@workflow_tool\ndef ship(args): return 'shipped'"
    write_tools(app, source)
    plan_agent(
        app, {"id": "go", "type": "approval", "event": "go"}, task("ship", depends_on=["go"])
    )
    server = app.dev()
    url = start(server)
    server.process.kill()

    write_tools(app, "raise ConnectionError\n" + source)
    server = app.dev()
    assert server.post(f"{url}/events/go", json={}).is_success
    server.process.wait_for_output("ship may be in a Python file that did not import")
    server.process.kill()
    write_tools(app, source)

    assert ending(app.dev(), url)["output"]["results"] == {"go": {}, "ship": "shipped"}


@pytest.mark.parametrize("cure", ["time", "reload"])
def test_a_task_whose_file_did_not_import_goes_on_without_a_restart(app, cure):
    source = "@workflow_tool\ndef ship(args): return 'shipped'"
    outage = app.scratch / "outage"
    file = write_tools(app, f"assert not Path({str(outage)!r}).exists()\n{source}")
    plan_agent(
        app, {"id": "go", "type": "approval", "event": "go"}, task("ship", depends_on=["go"])
    )
    server = app.dev()
    url = start(server)
    server.process.kill()
    outage.touch()
    server = app.dev()
    server.process.wait_for_output("AssertionError")

    if cure == "time":
        outage.unlink()
    assert server.post(f"{url}/events/go", json={}).is_success
    if cure == "reload":
        server.process.wait_for_output("ship may be in a Python file that did not import")
        file.unlink()
        write_tools(app, source, "mended")

    assert ending(server, url)["output"]["results"] == {"go": {}, "ship": "shipped"}


def test_rules_under_both_names_of_a_tool_leave_the_roles_that_they_share(app):
    write_tools(app, "@tool(name='pay_now')\n@workflow_tool\ndef pay(args): ...")
    plan_agent(app, task("pay"), approval={"pay": ["Finance"], "pay_now": ["Legal"]})
    [problem] = check(app)[1]
    assert "error: no role may approve `pay`" in problem
    plan_agent(
        app, task("pay"), approval={"pay": ["Finance", "Audit"], "pay_now": ["Audit", "Legal"]}
    )
    server = app.dev()

    [gate] = status_when(server, start(server), lambda it: it["waiting_for"])["waiting_for"]

    assert gate["roles"] == ["Audit"]
