"""`cargo install` builds from the packaged crate, which must hold all that the binary embeds."""

import os
import re
import subprocess
from pathlib import Path

from support.app import REPOSITORY


def test_the_crate_holds_every_file_that_the_binary_is_built_from():
    command = ["cargo", "package", "--list", "--allow-dirty", "--locked", "--offline"]
    listed = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert listed.returncode == 0, listed.stderr
    # The compiler's own list, so that no way of embedding a file is missed.
    target = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
    _, _, inputs = (target / "debug/agenthost.d").read_text().partition(": ")
    paths = (Path(word.replace("\\ ", " ")) for word in re.split(r"(?<!\\)\s+", inputs.strip()))
    files = (path.resolve() for path in paths if path.is_file())
    # What build.rs writes is made anew from the crate.
    sources = (file for file in files if not file.is_relative_to(target.resolve()))
    used = {file.relative_to(REPOSITORY).as_posix() for file in sources}

    assert {"src/tools/python/embedded/bootstrap.py", "infra/main.bicep"} <= used
    assert used - set(listed.stdout.splitlines()) == set()
