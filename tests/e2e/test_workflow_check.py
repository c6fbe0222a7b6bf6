"""A written plan's flaws are reported with their lines, before anything runs."""

import pytest

from support.python import check, write_tools

AGENT = """\
---
name: Main
description: Has a plan.
trigger: {type: http_trigger, args: {route: go}}
plan:
  - id: first
    tool: step
    depends_on: []
  - id: pause
    type: wait
    duration: PT5M
    depends_on: [first]
  - id: last
    type: sub_agent
    agent: helper
    depends_on: [pause]
    task: Sum up ${first.result} for ${input.name}
---
"""


@pytest.fixture
def problems(app):
    write_tools(app, "@workflow_tool\ndef step(args): return 1")
    app.agent("helper")

    def problems(text):
        app.write("main.agent.md", text)
        return check(app)[1]

    return problems


def test_a_sound_plan_passes_however_it_was_saved(problems):
    assert problems(AGENT) == problems("\ufeff" + AGENT.replace("\n", "\r\n")) == []


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("[]", "[last]", 8, "these tasks wait for each other in a cycle: first, pause, last"),
        ("[]", "[zero]", 8, "no task has the id `zero`"),
        ("first.result", "frist.result", 17, "`${frist.result}` names no task"),
        ("[pause]", "[]", 17, "`${first.result}` is of a task that this one does not wait for"),
        ("PT5M", "5 minutes", 11, "`duration` is not valid"),
        ("PT5M", "P1M", 11, "`duration` is not valid"),
        ("depends_on: []", "depends: []", 8, "the key `depends` does not belong here"),
        ("tool: step", "tool: stpe", 7, "there is no workflow tool `stpe`"),
        ("agent: helper", "agent: hepler", 15, "no agent has the slug `hepler`"),
    ],
)
def test_a_flaw_is_refused_with_its_line(problems, old, new, line, message):
    [problem] = problems(AGENT.replace(old, new))

    assert problem.startswith(f"main.agent.md:{line} error: {message}; ")


def test_roles_that_nobody_can_sign_in_with_get_a_warning(problems):
    text = AGENT.replace("wait\n    duration: PT5M", "approval\n    event: go\n    roles: [Boss]")
    chat = "builtin_endpoints: {chat_api: true, http_auth: entra}\nplan:"

    [problem] = problems(text)

    assert problem.startswith("main.agent.md:12 warning: no holder of these `roles` can answer")
    for old, new in [("plan:", chat), ("route: go", "route: go, http_auth: entra")]:
        assert [it for it in problems(text.replace(old, new)) if "`roles`" in it] == []
