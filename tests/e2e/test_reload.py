"""`dev` serves the app anew whenever one of its files is saved."""

import pytest

from support.client import ok
from support.process import eventually
from support.stores import Files

TOOL = """
from azure_functions_agents import tool

@tool
def version() -> str:
    return {!r}
"""
SKILL = "---\nname: notes\ndescription: {}\n---\nText."


def save(server, write, outcome="reloaded"):
    """Calls `write`, and waits for what the server makes of it."""

    def count():
        lines = server.process.output.splitlines()
        return sum(line.startswith(outcome) for line in lines)

    before = count()
    write()
    eventually(lambda: count() > before, outcome)


def instructions(server, model):
    server.ask("hi")
    return dict(model.requests[-1].messages)["system"]


def test_agents_config_and_skills_are_reloaded(app, model, server):
    save(server, lambda: app.agent(instructions="Be kind."))
    assert instructions(server, model) == "Be kind."

    save(server, lambda: app.write("agents.config.yaml", "model: other"))
    assert ok(server.chat("hi"))["model"] == "other"

    save(server, lambda: app.write("skills/notes/SKILL.md", SKILL.format("On notes")))
    assert "On notes" in instructions(server, model)

    save(server, lambda: app.agent("agents/new"))
    assert server.ask("@say here", agent="new") == "here"
    assert "/agents/new/chat" in server.process.output


def test_a_broken_edit_is_reported_and_the_last_good_version_is_served(app, model, server):
    save(server, lambda: app.agent(instructions="Lost.", timout=3), "not reloaded")

    assert "main.agent.md:5" in server.process.output
    assert instructions(server, model) == "Be brief."

    save(server, lambda: app.agent(instructions="Mended."))
    assert instructions(server, model) == "Mended."


def test_a_tool_is_reloaded_unless_it_fails_to_import(app):
    app.agent()
    app.write("tools/version.py", TOOL.format("one"))
    server = app.dev()
    assert server.ask("@call version {}") == "results: one"

    save(server, lambda: app.write("tools/version.py", "def broken(:"), "not reloaded")
    assert server.ask("@call version {}") == "results: one"

    save(server, lambda: app.write("tools/version.py", TOOL.format("two")))
    assert server.ask("@call version {}") == "results: two"


def test_the_last_good_version_is_served_while_an_import_hangs(app):
    app.agent()
    app.write("tools/version.py", TOOL.format("one"))
    server = app.dev()
    assert server.ask("@call version {}") == "results: one"
    hang = "import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.01)\n"

    save(server, lambda: app.write("tools/version.py", hang + TOOL.format("two")), "still loading")
    assert server.ask("@call version {}") == "results: one"

    save(server, lambda: app.write("go", ""))
    assert server.ask("@call version {}") == "results: two"


def test_a_module_that_a_tool_imports_is_reloaded(app):
    app.agent()
    app.write("lib/release.py", "NAME = 'one'")
    app.write("tools/version.py", "from lib.release import NAME\n" + TOOL.replace("{!r}", "NAME"))
    server = app.dev()
    assert server.ask("@call version {}") == "results: one"

    save(server, lambda: app.write("lib/release.py", "NAME = 'second'"))

    assert server.ask("@call version {}") == "results: second"


def test_a_file_broken_from_the_start_holds_no_other_edit_back(app, model):
    app.agent()
    app.agent("draft", timout=3)
    server = app.dev()

    save(server, lambda: app.agent(instructions="Be kind."))

    assert instructions(server, model) == "Be kind."


def test_a_run_in_flight_finishes_and_its_session_goes_on(app, model, server, meanwhile):
    turn = meanwhile(server.ask, "@hold answer @say done", session="s")
    model.gate("answer").wait_until_reached()
    save(server, lambda: app.agent(instructions="Be kind."))
    later = meanwhile(server.ask, "next", session="s")
    model.gate("answer").release()

    assert (turn.result(), later.result()) == ("done", "echo[2]: next")


@pytest.mark.parametrize("moment", ["during", "after"])
def test_a_stop_around_a_reload_ends_the_runs_in_flight(app, model, server, meanwhile, moment):
    meanwhile(server.chat, "@hold answer")
    model.gate("answer").wait_until_reached()
    if moment == "during":
        mark = app.scratch / "importing"
        app.write("tools/slow.py", f"import time\nopen({str(mark)!r}, 'w')\ntime.sleep(5)")
        eventually(mark.exists, "the import")
    else:
        save(server, lambda: app.agent(instructions="Be kind."))

    assert server.process.terminate() == 0

    [log] = Files(app).logs().values()
    assert b'"interrupted"' in log


def test_a_workflows_running_task_is_not_begun_again(app, model):
    task = {"id": "a", "type": "sub_agent", "agent": "main", "task": "@hold task @say done"}
    app.agent()
    app.agent("job", trigger={"type": "http_trigger", "args": {"route": "job"}}, plan=[task])
    server = app.dev()
    status = server.post("job").json()["status_url"]
    model.gate("task").wait_until_reached()

    save(server, lambda: app.agent(instructions="Be kind."))
    model.gate("task").release()

    output = eventually(lambda: ok(server.get(status))["output"], "the workflow's end")
    assert output == {"results": {"a": {"agent": "main", "text": "done"}}}
    assert len(model.requests) == 1
