"""The line to the host, out of every tool's reach."""

import json
import os
import sys
import threading
from typing import Any

Json = dict[str, Any]


class Channel:
    """Takes over descriptors 0 and 1. What is left there reads nothing, and writes to the log."""

    def __init__(self) -> None:
        # No program that a tool starts inherits these copies.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self._pid = os.getpid()
        self.sending = threading.Lock()
        sys.stdout.flush()
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        # Ends whatever a wrapper script or a `.pth` file has printed.
        self._output.write(b"\n")

    def send(self, kind: str, **fields: Any) -> None:
        if os.getpid() != self._pid:
            os._exit(0)  # A tool forked, and its copy came back here.
        line = json.dumps({kind: fields}, ensure_ascii=False).encode(errors="replace")
        with self.sending:
            self._output.write(line + b"\n")
            self._output.flush()

    def receive(self) -> Json:
        line = self._input.readline()
        if not line.endswith(b"\n"):
            os._exit(0)  # The host is gone. A normal exit would wait for the tools' threads.
        message: Json = json.loads(line)
        return message
