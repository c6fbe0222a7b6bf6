"""A caller of a running app."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any

import httpx2

from support import PATIENCE
from support.process import Process
from support.sse import Event, read_events


class Server(httpx2.Client):
    """An HTTP client aimed at one process, with shorthands for the chat routes.

    Each shorthand takes `session`, `agent` (default `main`) and any option of `request`.
    """

    def __init__(self, process: Process, url: str, **options: Any) -> None:
        super().__init__(base_url=url, timeout=PATIENCE, trust_env=False, **options)
        self.process, self.url = process, url

    def chat(self, prompt: str, **options: Any) -> httpx2.Response:
        return self.post(**route("chat", **options), json={"prompt": prompt})

    def ask(self, prompt: str, **options: Any) -> str:
        """The answer of a turn that must succeed."""
        return ok(self.chat(prompt, **options))["response"]

    @contextmanager
    def open_stream(self, prompt: str, **options: Any) -> Iterator[Iterator[Event]]:
        """The events of chatstream as they arrive. Leaving the block hangs up."""
        with self.stream(
            "POST", **route("chatstream", **options), json={"prompt": prompt}
        ) as reply:
            yield read_events(reply)

    @contextmanager
    def sent_and_abandoned(self, path: str, body: Any, session: str = "") -> Iterator[None]:
        """Posts `body`. Leaving the block hangs up, with the reply unread."""
        with closing(HTTPConnection(self.base_url.netloc.decode())) as link:
            link.request("POST", f"/{path}", json.dumps(body), {"x-ms-session-id": session})
            yield

    def chatstream(self, prompt: str, **options: Any) -> list[Event]:
        with self.open_stream(prompt, **options) as events:
            return list(events)

    def history(self, session: str, **options: Any) -> list[tuple[str, str]]:
        """(role, text) of each message."""
        messages = ok(self.get(**route("history", session=session, **options)))["messages"]
        return [(message["role"], message["text"]) for message in messages]

    @contextmanager
    def open_events(
        self, session: str, after: str | None = None, agent: str = "main"
    ) -> Iterator[Iterator[Event]]:
        """The session's events after the one with that id, as they arrive."""
        headers = {} if after is None else {"last-event-id": after}
        url = f"agents/{agent}/sessions/{session}/events"
        with self.stream("GET", url, headers=headers) as reply:
            yield read_events(reply)

    def events(self, session: str, **options: Any) -> list[Event]:
        with self.open_events(session, **options) as events:
            return list(events)


def route(
    name: str,
    agent: str = "main",
    session: str | None = None,
    headers: dict[str, str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    named = {} if session is None else {"x-ms-session-id": session}
    return {"url": f"agents/{agent}/{name}", "headers": named | (headers or {}), **options}


def ok(response: httpx2.Response) -> Any:
    """The JSON of a reply that must be a 200."""
    assert response.status_code == 200, response.text
    return response.json()


def error(response: httpx2.Response, status: int) -> str:
    """The message of a reply that must have this status and the shape of every error."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"].startswith("application/json")
    body = response.json()
    assert body["error"].strip()
    assert body["code"].isidentifier()
    return body["error"]


def refusal(response: httpx2.Response) -> tuple[int, str]:
    """The status and `code` of a reply that must be an error."""
    assert response.is_error, response.text
    error(response, response.status_code)
    return response.status_code, response.json()["code"]


def echoed(*prompts: str) -> list[tuple[str, str]]:
    """The history of a session in which the scripted model echoed each prompt."""
    return [
        message
        for number, prompt in enumerate(prompts, 1)
        for message in [("user", prompt), ("assistant", f"echo[{number}]: {prompt}")]
    ]
