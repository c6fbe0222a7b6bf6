"""Makes a package's Python. It runs in the app's folder, with the arguments CACHE and TARGET."""

import shutil
import sys
from pathlib import Path

from . import interpreter, wheels

cache, target = map(Path, sys.argv[1:])
requirements = wheels.requirements(Path.cwd())
shutil.copytree(interpreter.prepared(cache), target)
packages = target / interpreter.STDLIB / "site-packages"
wheels.install(requirements, packages)
interpreter.precompile(cache, target, packages)
