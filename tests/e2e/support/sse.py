"""Reads server-sent events whose data is JSON."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import httpx2


class Event(dict[str, Any]):
    """The event's data, which compares as a plain dict, and its SSE `id` if it has one."""

    id: str | None = None


def read_events(response: httpx2.Response) -> Iterator[Event]:
    """Each event as it arrives."""
    assert response.headers["content-type"].startswith("text/event-stream"), response.read()
    pending = b""
    for chunk in response.iter_bytes():
        *blocks, pending = (pending + chunk).split(b"\n\n")
        for block in blocks:
            pairs = (line.partition(":") for line in block.decode().split("\n"))
            fields = {name: value.removeprefix(" ") for name, _, value in pairs}
            if "data" in fields:
                event = Event(json.loads(fields["data"]))
                event.id = fields.get("id")
                yield event
    assert not pending, "the stream ended inside an event"


def types(events: Iterable[Event]) -> list[str]:
    return [event["type"] for event in events]


def text(events: Iterable[Event]) -> str:
    """The answer that the deltas spell."""
    return "".join(event["content"] for event in events if event["type"] == "delta")
