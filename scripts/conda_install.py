"""Installs programs from conda-forge, with no conda on the machine: PREFIX SPEC..."""

import asyncio
import sys

import rattler


async def install(prefix: str, *specs: str) -> None:
    here = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=here)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
