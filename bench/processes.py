"""A process with its descendants, and what the kernel has counted for them."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

PATIENCE = 120
# The contender has one core to itself, as on a Flex Consumption instance of the default size.
*OTHER_CORES, OWN_CORE = sorted(os.sched_getaffinity(0))


class Process:
    def __init__(
        self, command: Sequence[str | Path], folder: Path, env: dict[str, str], cores: Sequence[int]
    ) -> None:
        self._log = folder / "output.log"
        # A child inherits the cores, so no program of ours stands between it and its start.
        os.sched_setaffinity(0, cores)
        with self._log.open("wb") as log:
            self.started = time.perf_counter()
            self._child = subprocess.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        os.sched_setaffinity(0, OTHER_CORES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pid in reversed(self._family()):
            os.kill(pid, signal.SIGKILL)
        self._child.wait()

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def check_alive(self) -> None:
        if self._child.poll() is not None or time.perf_counter() > self.started + PATIENCE:
            raise RuntimeError(f"{self._child.args!r} did not come up:\n{self.output()}")

    def announced(self, pattern: str) -> str:
        """The pattern's group, once the process has printed it."""
        while not (found := re.search(pattern, self.output())):
            self.check_alive()
            time.sleep(0.01)
        return found[1]

    def cpu_ms(self) -> float:
        """User and system time, that of ended threads and children included."""
        seconds = 0.0
        for pid in self._family():
            # The id that clock_getcpuclockid(3) gives. /proc counts only in ticks of 10 ms.
            seconds += time.clock_gettime(~pid << 3 | 2)
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            seconds += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
        return seconds * 1000

    def memory_mb(self) -> float:
        """Resident, with the pages of the program's own file and of shared libraries."""
        pages = (int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self._family())
        return sum(pages) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def _family(self) -> list[int]:
        family = [self._child.pid] if self._child.poll() is None else []
        for pid in family:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                family += map(int, children.read_text().split())
        return family
