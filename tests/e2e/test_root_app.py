"""The app at the root of the repository, copied so that no local setting or session is used."""

import json
import shutil

import pytest

from support import sse
from support.app import REPOSITORY
from support.client import echoed

PARTS = ["host.json", "agents.config.yaml", "mcp.json", "agents", "skills", "tools"]


@pytest.fixture(autouse=True)
def root_app(bare_app):
    for part in REPOSITORY.iterdir():
        if part.name in PARTS:
            (shutil.copytree if part.is_dir() else shutil.copy)(part, bare_app.root / part.name)
    # A test must call no server but its own.
    assert '"servers": {}' in (bare_app.root / "mcp.json").read_text()


def test_it_has_no_errors(bare_app):
    result = bare_app.run("check", "--json")

    assert result.returncode == 0, result.stdout
    assert "main" in [agent["slug"] for agent in json.loads(result.stdout)["agents"]]


def test_it_answers_with_nothing_configured(bare_app):
    server = bare_app.dev()

    assert "marco polo" in server.ask("marco polo", session="s")
    assert [role for role, _ in server.history("s")] == ["user", "assistant"]


@pytest.mark.parametrize("command", ["dev", "handler"])
def test_it_holds_a_conversation_through_a_model(app, command):
    server = getattr(app, command)()

    server.ask("one", session="s")

    assert sse.text(server.chatstream("two", session="s")) == "echo[2]: two"
    assert server.history("s") == echoed("one", "two")
