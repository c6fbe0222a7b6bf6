"""An app folder, and the binary's commands run on it in a clean environment."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from support import PATIENCE
from support.client import Server
from support.host import Host
from support.identity import AzureCli
from support.loopback import reserve_port
from support.process import Process

REPOSITORY = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("AGENTHOST_BIN", REPOSITORY / "target/debug/agenthost")).resolve()


def trigger(kind: str, **args: Any) -> dict[str, Any]:
    return {"type": kind, "args": args}


class App:
    """`settings` is the app's whole environment: nothing of the developer's own reaches it."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.root = scratch / "app"
        self.root.mkdir()
        self.name = f"test{uuid.uuid4().hex[:12]}"
        self.settings: dict[str, str] = {"AGENTHOST_APP_NAME": self.name}
        self.az = AzureCli(scratch / "bin")
        self._processes: list[Process] = []
        self._clients: list[Server] = []

    def write(self, path: str, content: Any) -> Path:
        """Text and bytes are written as they are, and anything else as JSON (which is YAML)."""
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2)
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def read_json(self, path: str) -> Any:
        return json.loads((self.root / path).read_bytes())

    def agent(self, stem: str = "main", instructions: str = "Be brief.", **front: Any) -> Path:
        """Writes an agent with this front matter. One with no trigger gets the chat API."""
        defaults: dict[str, Any] = {"name": stem, "description": f"The {stem} agent."}
        if "trigger" not in front:
            defaults["builtin_endpoints"] = {"chat_api": True}
        lines = [f"{key}: {json.dumps(value)}" for key, value in (defaults | front).items()]
        return self.write(f"{stem}.agent.md", "\n".join(["---", *lines, "---", instructions, ""]))

    def run(
        self, *args: str | Path, stdin: str = "", **settings: str
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end, in the app's folder."""
        return subprocess.run(
            [BINARY, *args],
            cwd=self.root,
            env=self._environment(settings),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def sync(self) -> None:
        result = self.run("sync")
        assert result.returncode == 0, result.stdout + result.stderr

    def dev(self, *args: str, **settings: str) -> Server:
        process = self._start(["dev", self.root, "--port", "0", *args], settings)
        url = process.wait_for_output(r"(http://127\.0\.0\.1:\d+)\D").group(1)
        self._clients.append(server := Server(process, url))
        return server

    def handler(self, **settings: str) -> Host:
        """Starts the custom handler, after `sync` if the app has never had one."""
        if not (self.root / "handler").exists():
            self.sync()
        port = reserve_port()
        settings["FUNCTIONS_CUSTOMHANDLER_PORT"] = str(port)
        process = self._start(["handler", self.root], settings)
        process.wait_until(lambda: is_listening(port), "the handler to listen")
        self._clients.append(host := Host(process, f"http://127.0.0.1:{port}"))
        return host

    def close(self) -> None:
        for client in self._clients:
            client.close()
        for process in self._processes:
            process.kill()
        output = "\n".join(process.output for process in self._processes)
        print(output)  # pytest shows it if the test failed.
        assert "panicked at" not in output

    def _start(self, args: list[str | Path], settings: dict[str, str]) -> Process:
        folder = Path(tempfile.mkdtemp(prefix="process-", dir=self.scratch))
        self._processes.append(Process([BINARY, *args], folder, self._environment(settings)))
        return self._processes[-1]

    def _environment(self, settings: dict[str, str]) -> dict[str, str]:
        path = os.pathsep.join([str(self.az.folder), str(Path(sys.executable).parent), os.defpath])
        return {"PATH": path, "HOME": str(self.scratch)} | self.settings | settings


def is_listening(port: int) -> bool:
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
