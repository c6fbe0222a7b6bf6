"""What a session promises, on files and on blobs alike."""

import json
import re

import pytest

from support.client import echoed, error, ok


@pytest.fixture
def instances(store, app):
    """Two handler processes of one app."""
    app.agent()
    return app.handler(), app.handler()


def test_a_session_is_one_log_of_json_lines_that_only_grows(store, server):
    server.ask("one", session="s1")
    [(name, before)] = store.logs().items()
    server.ask("two", session="s1")
    after = store.logs()[name]

    assert re.fullmatch(r"main/[^/]+/s1\.jsonl", name)
    assert after.startswith(before)
    assert after.endswith(b"\n")
    assert {type(json.loads(line)) for line in after.splitlines()} == {dict}


def test_every_valid_id_is_a_conversation_of_its_own(store, server):
    ids = [".", "..", "a", "A", "a.", "a.jsonl", "CON", "-", "x" * 128, "X" * 128]
    for session in ids:
        server.ask(session, session=session)

    assert [server.history(session) for session in ids] == [echoed(session) for session in ids]
    assert len(store.logs()) == len(ids)


def test_two_apps_that_share_a_store_share_no_session(store, app):
    app.agent()
    app.dev().ask("one", session="s")

    assert app.dev(AGENTHOST_APP_NAME=f"{app.name}-b").ask("two", session="s") == "echo[1]: two"


def test_a_conversation_survives_kill_9(store, app, server):
    server.ask("one", session="s")
    server.chatstream("two", session="s")
    server.process.kill()

    restarted = app.dev()

    assert restarted.history("s") == echoed("one", "two")
    assert restarted.ask("three", session="s") == "echo[3]: three"


def test_the_claim_of_a_killed_process_is_taken_over(instances, model, meanwhile):
    """Slow by nature: a claim must be silent for 20 seconds first."""
    doomed, survivor = instances
    doomed.ask("one", session="s")
    meanwhile(doomed.chat, "@hold never", session="s")
    model.gate("never").wait_until_reached()
    doomed.process.kill()

    assert survivor.ask("@say carried on", session="s") == "carried on"
    assert survivor.history("s")[:2] == echoed("one")


def test_two_processes_given_messages_at_once_keep_every_turn_in_order(instances, meanwhile):
    prompts = [f"message {number}" for number in range(8)]

    turns = [meanwhile(instances[n % 2].ask, text, session="s") for n, text in enumerate(prompts)]
    answers = sorted(turn.result() for turn in turns)

    # Each answer counts the turns that the model saw, which gives the order they ran in.
    expected = echoed(*(answer.partition(": ")[2] for answer in answers))
    assert [text for role, text in expected if role == "assistant"] == answers
    assert sorted(text for role, text in expected if role == "user") == prompts
    assert [instance.history("s") for instance in instances] == [expected, expected]


def test_a_process_sees_the_turns_that_another_added(instances):
    for number in range(1, 5):
        assert instances[number % 2].ask("hi", session="s") == f"echo[{number}]: hi"


def test_a_busy_session_holds_up_no_other_and_can_be_read(store, server, model, meanwhile):
    server.ask("one", session="busy")
    held = meanwhile(server.ask, "@hold answer @say late", session="busy")
    model.gate("answer").wait_until_reached()

    assert server.ask("hi", session="other") == "echo[1]: hi"
    assert server.history("busy")[:2] == echoed("one")
    model.gate("answer").release()
    assert held.result() == "late"


def test_on_busy_reject_is_409_on_every_instance_until_the_run_ends(store, app, model, meanwhile):
    app.agent(sessions={"on_busy": "reject"})
    first, second = app.handler(), app.handler()
    held = meanwhile(first.chat, "@hold answer", session="s")
    model.gate("answer").wait_until_reached()

    error(first.chat("refused", session="s"), 409)
    error(second.chat("refused", session="s"), 409)
    model.gate("answer").release()
    ok(held.result())

    second.ask("next", session="s")
    assert first.history("s") == echoed("@hold answer", "next")


def test_a_torn_last_line_loses_no_turn(store, app, server):
    server.ask("one", session="s")
    server.process.kill()
    [(name, log)] = store.logs().items()
    last = log.splitlines()[-1]
    store.append(name, last[: len(last) // 2])

    assert app.dev().ask("two", session="s") == "echo[2]: two"
    assert app.dev().history("s") == echoed("one", "two")


def test_a_log_deleted_and_made_again_elsewhere_is_not_mistaken_for_the_old(store, instances):
    first, second = instances
    first.ask("old", session="s")
    store.delete(*store.logs())
    second.ask("new", session="s")

    first.ask("more", session="s")

    assert first.history("s") == echoed("new", "more")


def test_the_session_folder_is_a_setting(app, tmp_path):
    app.agent()
    app.dev(AZURE_FUNCTIONS_AGENTS_SESSION_DIR=str(tmp_path / "elsewhere")).ask("hi", session="s")

    [log] = tmp_path.rglob("s.jsonl")
    assert log.is_relative_to(tmp_path / "elsewhere/sessions" / app.name / "main")


def test_files_are_never_used_in_azure(app):
    app.agent()

    assert "AzureWebJobsStorage" in error(app.handler(WEBSITE_SITE_NAME="site").chat("hi"), 503)
    assert not list(app.scratch.rglob("*.jsonl"))
