"""Installs an environment file with py-rattler, for machines that have no conda client."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


def listed_under(heading: str, environment_file: Path) -> list[str]:
    entries: list[str] = []
    section = ""
    for line in environment_file.read_text().splitlines():
        if line.endswith(":"):
            section = line[:-1]
        elif line.startswith("  - ") and section == heading:
            entries.append(line.removeprefix("  - "))
    return entries


async def install(environment_file: Path, prefix: Path) -> None:
    records = await rattler.solve(
        listed_under("channels", environment_file),
        listed_under("dependencies", environment_file),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
