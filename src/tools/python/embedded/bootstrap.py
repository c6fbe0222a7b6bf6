"""Run by `python -c`. The first line of input holds our packages, so nothing is put on disk."""

# ruff: noqa: E402
import sys

# `-c` puts the app's folder first, where a file of its own could hide the standard library.
sys.path[:] = [folder for folder in sys.path if folder]
if sys.hexversion < 0x030A0000:
    sys.exit("this is Python " + sys.version.split()[0] + ", and tools need 3.10 or later")

import json
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

sources = json.loads(sys.stdin.buffer.readline())


class Embedded:
    """First among the finders, so ours wins over an installed package of the same name."""

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        for ending in (".py", "/__init__.py"):
            file = name.replace(".", "/") + ending
            if file in sources:
                return ModuleSpec(name, self, origin=file, is_package=ending != ".py")  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = getattr(module.__spec__, "origin", "")
        exec(compile(sources[file], "<" + file + ">", "exec"), vars(module))


sys.meta_path.insert(0, Embedded())
import_module("agenthost_worker.main").main()
