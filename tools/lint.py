"""Runs clang-format, clang-tidy, ruff and mypy. Any warning fails.

clang-tidy is slow, so a source file that passed is skipped until it, a header of ours that it includes, the settings
or the tools change.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

TIMEOUT_S = 900


def run(*command: str | Path) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


@cache
def own_includes(path: Path) -> frozenset[Path]:
    direct = [Path("src", name) for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)]
    return frozenset(direct).union(*map(own_includes, direct))


def compiler_flags(toolchain: Path) -> list[str]:
    return [
        "-std=c++23",
        "-Wall",
        "-Wextra",
        "-Wno-missing-field-initializers",
        "-Wno-missing-designated-field-initializers",
        '-DMELTRUN_VERSION=""',
        # With C++23's constexpr unique_ptr, Clang rejects a DuckDB header that GCC accepts.
        "-D_GLIBCXX23_CONSTEXPR=",
        "-Isrc",
        f"--gcc-install-dir={next(toolchain.glob('lib/gcc/*/*.*'))}",
        f"--sysroot={next(toolchain.glob('*/sysroot'))}",
        f"-isystem{toolchain}/include",
        f"-isystem{toolchain}/include/duckdb-source",
    ]


def tidy(source: Path, flags: list[str], passed: Path) -> bool:
    digest = hashlib.sha256(repr([source, flags, sys.prefix]).encode())
    for path in [Path(".clang-tidy"), source, *sorted(own_includes(source))]:
        digest.update(path.read_bytes())
    stamp = passed / digest.hexdigest()
    if not stamp.exists() and run("clang-tidy", "--quiet", source, "--", *flags):
        stamp.touch()
    return stamp.exists()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint")
    parser.add_argument("--fix", action="store_true", help="reformat files first")
    parser.add_argument("--toolchain", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    files = sorted(
        path for folder in ("src", "bench") for end in ("cc", "h") for path in Path(folder).rglob(f"*.{end}")
    )

    results = {
        "clang-format": run("clang-format", *(["-i"] if arguments.fix else ["--dry-run", "--Werror"]), *files),
        "ruff format": run("ruff", "format", *([] if arguments.fix else ["--diff"])),
        "ruff": run("ruff", "check", *(["--fix"] if arguments.fix else [])),
        "mypy": run("mypy"),
    }
    flags = compiler_flags(arguments.toolchain)
    sources = [path for path in files if path.suffix == ".cc"]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda source: tidy(source, flags, arguments.cache), sources))
    results["clang-tidy"] = all(verdicts)

    for tool, ok in results.items():
        print(f"{tool}: {'ok' if ok else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
