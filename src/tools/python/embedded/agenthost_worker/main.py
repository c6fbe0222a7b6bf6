"""A worker's life: say what is installed, import the tools, then serve calls."""

import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from . import output
from .channel import Channel
from .requirements import survey


def main() -> NoReturn:
    channel = Channel()
    root = Path.cwd()
    output.capture(root)
    channel.send("hello")
    order = channel.receive()["survey"]
    opened = watch_reads() if order["list_sources"] else set()
    channel.send("surveyed", **survey(root, order["stamp"]))

    order = channel.receive()["load"]
    # These need Pydantic, which the host now knows to be there.
    import asyncio

    from .calls import Calls
    from .discovery import Loader

    # Before the imports, for the clients that they make.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    files = [root / file for file in order["files"]]
    loader = Loader(root, files, order["seconds"])
    for name in order["files"]:
        channel.send("importing", file=name)
        loader.load(root / name)
        output.flush()
    calls = Calls(channel, loop, loader.tools, loader.workflow_tools, root)
    channel.send(
        "loaded",
        tools=loader.described,
        workflow_tools=loader.described_for_workflows,
        problems=loader.problems,
        hung=loader.hung,
        sources=sources(root, opened) if opened else [],
    )
    opened.clear()
    calls.serve()


def watch_reads() -> set[str]:
    """Fills with the files that are opened, until it is emptied: a schema may come from any."""
    opened = {"requirements.txt"}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and opened and not isinstance(arguments[0], int):
            is_read = not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            opened.update([os.fsdecode(arguments[0])] if is_read else [])

    sys.addaudithook(note)
    return opened


def sources(root: Path, opened: set[str]) -> list[str]:
    """The app's files that the tools were made from."""
    # A module with a cached `.pyc` is never opened.
    modules = [getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()]]
    paths = {os.path.normpath(root / file) for file in [*opened, *modules] if isinstance(file, str)}
    own = [Path(path) for path in paths if output.is_apps(root, path) and os.path.isfile(path)]
    return sorted(path.relative_to(root).as_posix() for path in own)
