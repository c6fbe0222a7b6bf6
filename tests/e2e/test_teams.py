"""Group chat and handoff."""

import pytest

from support import sse
from support.client import ok
from support.mailer import mail
from support.stores import Files
from support.workflows import Agents, ask, usage

MEMBERS = ["researcher", "writer", "critic"]
GROUP = {"pattern": "group_chat", "members": MEMBERS, "answer_from": "writer"}
HANDOFF = {"pattern": "handoff", "members": ["billing", "tech"]}
SPEECHES = {"researcher": "@say facts", "writer": "@say the draft", "critic": "@say too long"}
AGENTS = Agents({member: {"builtin_endpoints": None} for member in MEMBERS}, crew={"team": GROUP})


@pytest.fixture
def team(app, model):
    """`team(TEAM, slug=SCRIPT, ...)` serves that team as `main`, with a script for each agent."""

    def serve(team, front=None, **scripts):
        app.agent("main", "You are main.", team=team, **front or {})
        for member in team["members"]:
            app.agent(member, f"You are {member}.", builtin_endpoints=None)
        cast(model, **SPEECHES | scripts)
        return app.dev()

    return serve


def cast(model, **scripts):
    model.scripts |= {f"You are {slug}.": script for slug, script in scripts.items()}


def said(reply):
    return [(message["agent"], message["text"]) for message in reply["messages"]]


def speakers(model):
    return [sent.instructions.partition(".")[0].split()[-1] for sent in model.requests]


def told(events):
    """(type, agent, text) of each run of text events."""
    runs = []
    for event in events:
        if event["type"] in ("delta", "intermediate"):
            head = (event["type"], event["agent"])
            start = runs.pop()[2] if runs and runs[-1][:2] == head else ""
            runs.append((*head, start + event["content"]))
    return runs


def picks(*words):
    """A moderator's script: each word in turn."""
    remaining = iter(words)
    return lambda: f"@say {next(remaining)}"


def test_a_group_chat_has_one_answer_every_speech_and_usage_by_agent(team, model):
    server = team(GROUP)

    reply = ok(server.chat("owls", session="s"))

    assert (reply["status"], reply["response"]) == ("completed", "the draft")
    assert said(reply) == [("researcher", "facts"), ("writer", "the draft"), ("critic", "too long")]
    assert reply["usage"] == usage(3)
    assert reply["usage_by_agent"] == dict.fromkeys(MEMBERS, usage(1))
    assert "[researcher]\nfacts\n\n[writer]\nthe draft" in model.requests[2].prompt
    assert server.history("s") == [("user", "owls"), ("assistant", "the draft")]


def test_members_know_the_earlier_turns(team, model):
    server = team(GROUP)
    server.ask("owls", session="s")

    server.ask("shorter", session="s")

    assert model.requests[3].messages[-3:] == [
        ("user", "owls"),
        ("assistant", "the draft"),
        ("user", "shorter"),
    ]


def test_a_stream_names_each_speaker_and_only_the_answer_is_delta(team):
    server = team(GROUP | {"max_rounds": 5})

    events = server.chatstream("owls", session="s")

    assert told(events) == [
        ("intermediate", "researcher", "facts"),
        ("intermediate", "writer", "the draft"),
        ("intermediate", "critic", "too long"),
        ("intermediate", "researcher", "facts"),
        ("delta", "writer", "the draft"),
    ]
    assert events[-1]["usage"] == usage(5)
    assert told(server.events("s")) == told(events)


def test_the_answering_member_speaks_at_the_end_if_it_has_not_yet(team):
    reply = ok(team(GROUP | {"max_rounds": 1}).chat("owls"))

    assert said(reply) == [("researcher", "facts"), ("writer", "the draft")]


def test_a_moderator_picks_the_speakers_and_finishes_early(team):
    server = team(GROUP | {"moderated": True}, main=picks(*["critic", "writer", "FINISH"] * 2))

    reply, events = ok(server.chat("owls")), server.chatstream("owls")

    assert said(reply) == [("critic", "too long"), ("writer", "the draft")]
    assert reply["usage_by_agent"] == {"main": usage(3), "critic": usage(1), "writer": usage(1)}
    assert told(events) == [
        ("intermediate", "critic", "too long"),
        ("delta", "writer", "the draft"),
    ]


def test_a_moderator_that_never_finishes_stops_at_max_rounds(team):
    reply = ok(team(GROUP | {"moderated": True, "max_rounds": 2}, main="@say critic").chat("owls"))

    assert [agent for agent, _ in said(reply)] == ["critic", "critic", "writer"]


@pytest.mark.parametrize(
    ("pattern", "scripts", "asked"),
    [
        (GROUP, {"researcher": mail("ann") + " @then @say facts"}, ["writer", "critic"]),
        (HANDOFF, {"main": mail("ann") + " @then @call handoff_to_billing {}"}, ["billing"]),
    ],
    ids=["group_chat", "handoff"],
)
def test_a_killed_team_goes_on_with_the_speaker_it_was_at(
    app, mailer, team, model, meanwhile, pattern, scripts, asked
):
    server = team(pattern, **scripts, **{asked[0]: "@hold speech @say the answer"})
    request = {"session": "s", "headers": {"Idempotency-Key": "k"}}
    meanwhile(server.chat, "owls", **request)
    model.gate("speech").wait_until_reached()
    server.process.kill()
    model.gate("speech").release()
    model.requests.clear()
    Files(app).skip_the_wait()

    reply = ok(app.dev().chat("owls", **request))

    assert (reply["response"], reply["usage"]) == ("the answer", usage(2 + len(asked)))
    assert (speakers(model), mailer.sent) == (asked, ["ann"])


def test_the_teams_approval_rules_bind_its_members(mailer, team):
    server = team(GROUP, {"approval": ["send_mail"]}, researcher=mail("ann"))
    [asked] = ok(server.chat("owls"))["approvals"]
    assert mailer.sent == []

    reply = ok(server.post(f"agents/main/approvals/{asked['approval_id']}", json={"approve": True}))

    assert (reply["response"], reply["usage"], mailer.sent) == ("the draft", usage(4), ["ann"])


def test_whoever_is_handed_the_session_keeps_it_on_later_turns(app, team, model):
    server = team(HANDOFF, main="@call handoff_to_billing {}", billing="@say paid")

    reply = ok(server.chat("my invoice", session="s"))

    assert (reply["response"], said(reply)) == ("paid", [("billing", "paid")])
    assert reply["usage_by_agent"] == {"main": usage(1), "billing": usage(1)}
    assert [sorted(sent.tools) for sent in model.requests] == [
        ["handoff_to_billing", "handoff_to_tech"],
        ["handoff_to_main", "handoff_to_tech"],
    ]
    server.process.kill()
    server = app.dev()
    assert told(server.chatstream("thanks", session="s")) == [("delta", "billing", "paid")]
    server.ask("hello", session="another")
    assert speakers(model)[2:] == ["billing", "main", "billing"]


def test_a_handoff_is_streamed_as_a_call_of_the_agent_that_makes_it(team):
    server = team(HANDOFF, main="@call handoff_to_tech {}", tech="@chunks 100")

    events = server.chatstream("it broke")

    assert [(event["type"], event["agent"]) for event in events[1:4]] == [
        ("tool_start", "main"),
        ("tool_end", "main"),
        ("delta", "tech"),
    ]
    assert sse.text(events) == "".join(f"w{n} " for n in range(100))


def test_endless_handoffs_stop_at_max_rounds(team, model):
    server = team(
        HANDOFF | {"max_rounds": 3},
        main="@call handoff_to_billing {} @loop",
        billing="@call handoff_to_tech {} @loop",
        tech="@call handoff_to_billing {} @loop @say I give up",
    )

    reply = ok(server.chat("help"))

    assert (reply["status"], reply["response"]) == ("limit_reached", "I give up")
    assert speakers(model) == ["main", "billing", "tech", "tech"]


def test_of_two_handoffs_in_one_step_only_one_is_said_to_have_happened(team):
    both = "@call handoff_to_billing {} @call handoff_to_tech {}"
    server = team(HANDOFF, main=both, billing="@say billing", tech="@say tech")

    reply = ok(server.chat("help"))

    done = [call["tool_name"] for call in reply["tool_calls"] if call["success"]]
    assert done == [f"handoff_to_{reply['response']}"]


@AGENTS.plan("article", ask("write", "crew", "about ${input.topic}"))
def test_a_team_is_a_workflow_task(site):
    cast(site.model, **SPEECHES)

    status = site.begin("article", {"topic": "owls"}).ended("Completed")

    assert status["output"]["results"] == {"write": {"agent": "crew", "text": "the draft"}}
    assert status["usage"] == usage(3)
