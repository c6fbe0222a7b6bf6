"""`scripts/smoke`, which users run against a real host, here against `dev`."""

import shutil
import subprocess
import sys

import pytest

from support.app import REPOSITORY

KEY = "the-dev-key"
CHECKS = ["chat", "mcp", "forged envelope", "long stream", "workflow timer"]


@pytest.fixture
def smoke(bare_app):
    shutil.copytree(REPOSITORY / "examples/smoke", bare_app.root, dirs_exist_ok=True)
    url = bare_app.dev("--key", KEY).url

    def run(key):
        times = ["--stream=2", "--grace=8"]
        command = [sys.executable, REPOSITORY / "scripts/smoke", url, *times]
        keys = {"FUNCTION_KEY": key, "MCP_KEY": key}
        result = subprocess.run(command, env=keys, capture_output=True, text=True)
        return result.returncode, result.stdout.splitlines()

    return run


def test_every_check_passes(smoke):
    assert smoke(KEY) == (0, [f"ok     {check}" for check in CHECKS])


def test_every_check_fails_with_a_wrong_key(smoke):
    status, lines = smoke("wrong")

    causes = [": ".join(line.split(": ")[:2]) for line in lines]
    assert (status, causes) == (1, [f"FAILED {check}: status 401" for check in CHECKS])
