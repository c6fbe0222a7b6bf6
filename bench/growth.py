"""One round of agenthost alone: the usual size beside ten times that, and past its limit."""

import time
from collections.abc import Iterator
from itertools import pairwise

from compare import cpu_ms_in_session, warm_cpu_ms
from stage import OURS, Stage, post

USUAL, TENFOLD = "Usual", "Ten times"

Figures = Iterator[tuple[str, str, float]]


def measure(stage: Stage) -> Figures:
    for size, times in ((USUAL, 1), (TENFOLD, 10)):
        for name, value in at_size(stage, times):
            yield name, size, value


def memory(stage: Stage) -> Figures:
    with stage.serve(OURS) as server:
        for before, after in pairwise([0, 5_000, 10_000, 25_000, 50_000, 75_000, 100_000]):
            server.take("plain", after - before, callers=32)
            yield f"After {after:,} turns, MB", OURS, server.process.memory_mb()


def at_size(stage: Stage, times: int) -> Iterator[tuple[str, float]]:
    with stage.serve(OURS) as server:
        cpu_ms = cpu_ms_in_session(server, 100 * times, sessions=3)
        yield "CPU per turn in a session of 100 and 1,000 turns, ms", cpu_ms

    with stage.serve(OURS) as server:
        server.take("plain", 1000 * times, callers=32)
        yield (
            "CPU per turn beside 1,000 and 10,000 sessions, ms",
            warm_cpu_ms(server, "plain", 1000),
        )

    with stage.serve(OURS, agents=20 * times) as server:
        yield "Start to first answer with 20 and 200 agents, ms", server.start_ms
        yield "CPU per turn with 20 and 200 agents, ms", warm_cpu_ms(server, "plain", 1000)

    streams = 500 * times
    with stage.serve(OURS, {"AGENTHOST_MAX_RUNS": str(streams)}) as server:
        before = server.process.cpu_ms()
        with server.holding(streams):
            yield "Memory with 500 and 5,000 open streams, MB", server.process.memory_mb()
            yield "A 503 at a limit of 500 and 5,000 runs, ms", refusal_ms(server.port)
        cpu_ms = (server.process.cpu_ms() - before) / streams
        yield "CPU per stream of 500 and 5,000 at once, ms", cpu_ms


def refusal_ms(port: int) -> float:
    start = time.perf_counter()
    reply = post(port, "/agents/main/chat", "one too many")
    if reply.status != 503 or not reply.getheader("retry-after"):
        raise RuntimeError(f"a run past the limit got {reply.status} {reply.read()!r}")
    return (time.perf_counter() - start) * 1000
