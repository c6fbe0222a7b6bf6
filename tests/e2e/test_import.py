"""`import`, on sessions that azurefunctions-agents-runtime 0.1.0b17 stored.

It wrote `both.jsonl` to Azurite and the other samples to files, talking to a scripted model.
"""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from azure.core.exceptions import ResourceExistsError

from support.app import trigger
from support.client import echoed, ok
from support.sign_in import TRUSTED_HEADER, chat_api
from support.stores import Files

SAMPLES = {
    file.name: file.read_bytes()
    for file in (Path(__file__).parents[1] / "samples/python-sessions").iterdir()
}
HELLO = SAMPLES["~session-LmRvdHRlZA.jsonl"]
TWO_ROUNDS = '@call add {"a":1,"b":2} @then @call add {"a":3,"b":4} @call jam {}'
TWO_ROUNDS_SAID = [("user", TWO_ROUNDS), ("assistant", "results: 3 | 7 | Error: Function failed.")]


class OldFiles:
    def __init__(self, app):
        self.folder = app.scratch / ".azure-functions-agents/agent-sessions"

    def put(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)

    def get(self, name):
        return (self.folder / name).read_bytes()


class OldBlobs:
    """In a container of the test's own, since the old names do not hold the app's."""

    def __init__(self, app, azurite):
        app.settings["AzureWebJobsStorage"] = azurite.connection_string()
        app.settings["AZURE_FUNCTIONS_AGENTS_SESSION_CONTAINER"] = app.name
        self.container = azurite.blobs.get_container_client(app.name)

    def put(self, name, content):
        with suppress(ResourceExistsError):
            self.container.create_container()
        blob = self.container.get_blob_client(f"agent-sessions/{name}")
        blob.create_append_blob()
        if content:
            blob.append_block(content)

    def get(self, name):
        return self.container.download_blob(f"agent-sessions/{name}").readall()


@pytest.fixture(params=["files", "blobs"])
def old(request, app):
    app.agent()
    if request.param == "files":
        return OldFiles(app)
    return OldBlobs(app, request.getfixturevalue("azurite"))


def imported(app, status=0, **settings):
    """The report's lines, after the two that say from where to where."""
    result = app.run("import", **settings)
    assert result.returncode == status, result.stdout + result.stderr
    return [line.strip() for line in result.stdout.splitlines()[2:] if line]


def tool_outputs(request):
    return [item["output"] for item in request.items if item.get("type") == "function_call_output"]


def first_lines(name, count):
    return b"".join(SAMPLES[name].splitlines(keepends=True)[:count])


def test_real_sessions_arrive_repaired_and_go_on(old, app, model):
    for name, content in SAMPLES.items():
        old.put(f"main/{name}", content)

    assert imported(app) == [
        "main (owner: key)",
        "5 imported",
        "5 sessions imported",
        "repaired: 5 repeated turns, 2 unanswered tool calls, 0 unfinished last lines",
    ]

    assert model.requests == []
    assert {name: old.get(f"main/{name}") for name in SAMPLES} == SAMPLES
    server = app.dev()
    assert server.history(".dotted") == echoed("hello")
    assert server.history("plain") == echoed("hello", "hello") + TWO_ROUNDS_SAID
    thanks = [("user", "thanks"), ("assistant", "echo[7]: thanks")]
    assert server.history("repeats") == TWO_ROUNDS_SAID * 2 + thanks
    assert server.history("both")[:2] == echoed("Grüße 😀")

    assert server.ask("more", session="repeats") == "echo[4]: more"
    assert tool_outputs(model.requests[-1]) == ["3", "7", "Error: Function failed."] * 2
    assert "never saw" not in json.dumps(model.requests[-1].body)
    assert server.ask("more", session="dangling") == "echo[3]: more"
    assert server.ask("more", session="both") == "echo[3]: more"
    known, unknown = tool_outputs(model.requests[-1])
    assert (known, "outcome is unknown" in unknown) == ("3", True)


def test_a_repeat_adds_only_what_the_old_runtime_has_written_since(old, app):
    for lines in (2, 6, 15):
        old.put("main/s.jsonl", first_lines("repeats.jsonl", lines))
        assert "1 imported" in imported(app)
    old.put("main/s.jsonl", first_lines("repeats.jsonl", 24))
    imported(app)

    assert imported(app) == ["main (owner: key)", "1 already here", "0 sessions imported"]
    assert app.dev().history("s") == TWO_ROUNDS_SAID * 2


def test_a_session_that_went_on_began_or_was_erased_here_is_not_touched(old, app):
    for name in ("continued", "forked", "erased"):
        old.put(f"main/{name}.jsonl", HELLO)
    imported(app)
    server = app.dev()
    for name in ("continued", "forked", "begun"):
        server.ask("here", session=name)
    assert server.delete("agents/main/sessions/erased").status_code == 204
    old.put("main/forked.jsonl", SAMPLES["plain.jsonl"])
    old.put("main/begun.jsonl", HELLO)

    assert imported(app) == [
        "left out main/begun.jsonl: its session has other turns here",
        "left out main/forked.jsonl: its session has other turns here",
        "main (owner: key)",
        "1 already here",
        "2 left out, as said above",
        "1 left out: imported before, and since erased",
        "0 sessions imported",
    ]
    assert server.history("continued") == server.history("forked") == echoed("hello", "here")
    assert (server.history("begun"), server.history("erased")) == (echoed("here"), [])


def test_an_import_that_was_killed_in_a_write_is_finished_by_the_next(app):
    app.agent()
    cuts = [0, 30, 200, -10]
    for cut in cuts:
        OldFiles(app).put(f"main/cut{cut}.jsonl", SAMPLES["plain.jsonl"])
    imported(app)
    for marker in (app.root / ".agenthost/imported" / app.name).iterdir():
        marker.unlink()
    for cut in cuts:
        [log] = (app.root / ".agenthost/sessions").rglob(f"cut{cut}.jsonl")
        log.write_bytes(log.read_bytes()[:cut])

    assert "4 imported" in imported(app)

    server = app.dev()
    for cut in cuts:
        assert server.history(f"cut{cut}") == echoed("hello", "hello") + TWO_ROUNDS_SAID


def test_imports_at_once_copy_each_turn_once(old, app, meanwhile):
    for number in range(20):
        old.put(f"main/s{number}.jsonl", HELLO)

    reports = [run.result() for run in [meanwhile(imported, app) for _ in range(3)]]

    assert sum(int(report[-1].split()[0]) for report in reports) == 20
    server = app.dev()
    assert [server.history(f"s{number}") for number in range(20)] == [echoed("hello")] * 20


def test_a_bad_file_is_named_and_stops_no_other(old, app):
    unknown = b'{"role":"assistant","author_name":"x","contents":[{"type":"usage"}]}\n'
    files = {
        "a-garbled": HELLO + b"{oops}\n" + HELLO,
        "b-other": b'["a private note"]\n',
        "c-latin": HELLO.replace(b"hello", b"gr\xfc\xdfe"),
        "d name": HELLO,
        "empty": b"",
        "resaved": b"\xef\xbb\xbf" + HELLO.replace(b"\n", b"\r\n\r\n").rstrip(),
        "torn": HELLO + HELLO[:50],
        "unknown": HELLO + unknown,
    }
    for name, content in files.items():
        old.put(f"main/{name}.jsonl", content)

    assert imported(app, status=1) == [
        "failed main/a-garbled.jsonl: line 3: it is not JSON, at column 2",
        "failed main/b-other.jsonl: line 1: it is not a message",
        "failed main/c-latin.jsonl: line 1: it is not UTF-8",
        "left out main/d name.jsonl: its name is no session id",
        "main (owner: key)",
        "3 failed, as said above",
        "3 imported",
        "1 left out, as said above",
        "1 left out: empty",
        "3 sessions imported",
        "repaired: 0 repeated turns, 0 unanswered tool calls, 1 unfinished last line",
    ]
    server = app.dev()
    assert [server.history(name) for name in ("resaved", "torn", "unknown")] == [
        echoed("hello")
    ] * 3
    assert server.history("a-garbled") == []


def test_sessions_go_to_the_callers_of_the_best_guarded_route(app):
    def hook(name, auth):
        return trigger("http_trigger", route=name, http_auth=auth)

    agents = {
        "open": chat_api("anonymous"),
        "hooked": {"trigger": hook("a", "admin")},
        "mixed": {"trigger": hook("b", "function"), **chat_api("anonymous")},
        "timed": {"trigger": trigger("timer_trigger", schedule="0 0 * * * *")},
        "tool": {"builtin_endpoints": {"mcp": True}},
        "users": chat_api("entra"),
        "half": {"trigger": hook("c", TRUSTED_HEADER), **chat_api("function")},
    }
    for name, front in agents.items():
        app.agent(name, **front)
    for folder in [*(f"{name}/" for name in agents), "gone/", ""]:
        OldFiles(app).put(f"{folder}s.jsonl", HELLO)

    report = imported(app)

    owners = ["open/anonymous", "hooked/key", "mixed/key", "timed/trigger", "tool/mcp"]
    assert set(Files(app).logs()) == {f"{owner}/s.jsonl" for owner in owners}
    for folder, why in [
        ("users", "signs users in"),
        ("half", "signs users in"),
        ("gone", "no such agent"),
        ("(outside any folder)", "folder of its agent"),
    ]:
        assert why in report[report.index(folder) + 1]


def test_files_from_before_agents_had_folders_go_to_an_only_agent(old, app):
    old.put("early.jsonl", HELLO)
    old.put("a.jsonl", HELLO)
    old.put("main/a.jsonl", SAMPLES["plain.jsonl"])

    assert "left out a.jsonl: the agent's folder has a file of that name" in imported(app)

    server = app.dev()
    assert server.history("early") == echoed("hello")
    assert ok(server.get("agents/main/sessions/a"))["turns"] == 3


def test_more_blobs_than_one_page_lists(app, azurite):
    app.agent()
    old = OldBlobs(app, azurite)
    old.put("main/s.jsonl", HELLO)
    for number in range(500):
        old.container.upload_blob(f"agent-sessions/gone/{number}.jsonl", b"")

    report = imported(app)

    assert report[1:4] == [
        "500 left out: this app has no such agent",
        "main (owner: key)",
        "1 imported",
    ]


def test_the_session_folder_setting_names_both_places(app):
    app.agent()
    app.settings["AZURE_FUNCTIONS_AGENTS_SESSION_DIR"] = "history"
    assert imported(app) == ["0 sessions imported"]
    app.write("history/agent-sessions/main/Mixed.Case.jsonl", HELLO)

    imported(app)

    assert app.dev().history("Mixed.Case") == echoed("hello")


def test_a_broken_app_or_a_refusing_account_imports_nothing(app, azurite):
    app.agent()
    OldFiles(app).put("main/s.jsonl", HELLO)
    result = app.run("import", AzureWebJobsStorage=azurite.connection_string(key="d3Jvbmc="))
    assert (result.returncode, "answered 403" in result.stderr) == (1, True)

    app.agent("broken", **chat_api("entar"))
    result = app.run("import")
    assert (result.returncode, "nothing was imported" in result.stderr) == (1, True)
    assert Files(app).logs() == {}
