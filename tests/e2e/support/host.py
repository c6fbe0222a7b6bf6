"""A stand-in for the Functions host's side of a custom handler.

It is written from the host's source code and has not been compared with a running host.
It checks no keys: the real host does that before the handler hears of a request.
"""

import base64
import json
import uuid
from typing import Any

import httpx2

from support.client import Server
from support.process import Process

Json = dict[str, Any]

INVOCATION_HEADERS = {
    "X-Azure-Functions-HostVersion": "4.1052.0.0",
    "X-Azure-Functions-InvocationId": "00000000-0000-4000-8000-000000000001",
}
PROXY_HEADERS = {
    "x-ms-invocation-id": INVOCATION_HEADERS["X-Azure-Functions-InvocationId"],
    "X-Forwarded-For": "127.0.0.1",
    "X-Forwarded-Host": "app.example",
    "X-Forwarded-Proto": "https",
}


class Host(Server):
    """Its own requests arrive as the host's proxy sends them; `invoke` sends an envelope."""

    def __init__(self, process: Process, url: str) -> None:
        super().__init__(process, url, headers=INVOCATION_HEADERS | PROXY_HEADERS)
        self.direct = Server(process, url, headers=INVOCATION_HEADERS)

    def invoke(self, function: str, envelope: Json) -> httpx2.Response:
        return self.direct.post(function, json=envelope)

    def close(self) -> None:
        self.direct.close()
        super().close()


def envelope(data: Json, **metadata: Any) -> Json:
    return {
        "Data": {name: encode(value) for name, value in data.items()},
        "Metadata": {name: encode(value) for name, value in metadata.items()},
    }


def encode(value: Any) -> Any:
    """Bytes go as base64, objects as they are, and anything else as JSON text in a string."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if isinstance(value, dict) else json.dumps(value)


def queue_message(body: bytes, message_id: str | None = None, dequeue_count: int = 1) -> Json:
    message_id = message_id or str(uuid.uuid4())
    return envelope({"triggerData": body}, Id=message_id, DequeueCount=dequeue_count)


def timer_tick() -> Json:
    tick = {"Schedule": {"AdjustForDST": True}, "ScheduleStatus": None, "IsPastDue": False}
    return envelope({"triggerData": tick})


def mcp_call(tool: str, prompt: str, session: str | None = None, key: str = "system-key") -> Json:
    transport = {"name": "http-streamable", "properties": {"headers": {"x-functions-key": key}}}
    call = {"name": tool, "arguments": {"prompt": prompt}, "transport": transport}
    return envelope({"context": json.dumps(call | ({"sessionid": session} if session else {}))})


def trigger_data(prompt: str) -> Any:
    """The JSON block that a trigger's prompt ends with."""
    return json.loads(prompt.rpartition("```json\n")[2].removesuffix("```"))
