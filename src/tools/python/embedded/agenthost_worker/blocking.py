"""Keeps an `async def` that never awaits, and so can only block, off the shared event loop."""

import dis
import inspect
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from .output import is_apps

# Their objects work only on the thread that made them, which is the loop's.
THREAD_BOUND = {"asyncio", "_asyncio", "anyio", "sqlite3", "_sqlite3", "signal"}
TURN_SECONDS = 0.1


def needs_loop(function: Callable[..., Any], root: Path) -> bool:
    if not inspect.isfunction(function) or not inspect.iscoroutinefunction(function):
        return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    awaits = any(step.opname.startswith("YIELD") for step in dis.get_instructions(function))
    try:
        return awaits or may_be_thread_bound(function, root, set())
    except Exception:  # A proxy among its globals objects to being looked at.
        return True


def may_be_thread_bound(function: Any, root: Path, seen: set[Any]) -> bool:
    """Follows the app's own functions. Its classes, modules and closures are not looked into."""
    seen.add(function)
    if function.__closure__:
        return True
    for name in names(function.__code__):
        value = function.__globals__.get(name)
        is_definition = inspect.isfunction(value) or inspect.isclass(value)
        origin = (value if is_definition else type(value)).__module__
        origin = value.__name__ if inspect.ismodule(value) else origin
        if name in THREAD_BOUND or str(origin).partition(".")[0] in THREAD_BOUND:
            return True
        is_own = is_apps(root, getattr(sys.modules.get(origin), "__file__", None) or "")
        if not is_own or hasattr(value, "__pydantic_fields__"):
            continue
        if not inspect.isfunction(value):
            return True
        if value not in seen and may_be_thread_bound(value, root, seen):
            return True
    return False


def names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names(inner)


class Turns:
    """On a loop such functions never overlap. Here they overlap only with one that is slow."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken_at = 0.0

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        while not (has_turn := self._lock.acquire(timeout=TURN_SECONDS)):
            if time.monotonic() - self._taken_at >= TURN_SECONDS:
                break
        if has_turn:
            self._taken_at = time.monotonic()
        try:
            coroutine.send(None)
        except StopIteration as end:
            return end.value
        finally:
            if has_turn:
                self._lock.release()
