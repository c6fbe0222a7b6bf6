"""A worker's life: say what is installed, import the tools, then serve calls."""

from contextlib import nullcontext
from pathlib import Path
from typing import NoReturn

from . import output
from .channel import Channel
from .requirements import survey
from .sources import sources, watch_environment, watch_reads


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
    with watch_environment(root) if opened else nullcontext(list[str]()) as environment_reads:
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
        environment_read=next(iter(environment_reads), None),
    )
    opened.clear()
    calls.serve()
