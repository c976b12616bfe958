"""Runs clang-format, clang-tidy, ruff, mypy, prettier, eslint and tsc. Any warning fails.

clang-tidy spends most of its time in libraries' headers, so it takes each folder as one unit, as the build does. One
that passed is skipped until its sources, a header of ours that they include, the settings or the tools change.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

TIMEOUT_S = 900


def run(*command: str | Path, folder: str = ".") -> bool:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT_S)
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
        '-DMELTRUN_FINDINGS=""',
        # With C++23's constexpr unique_ptr, Clang rejects a DuckDB header that GCC accepts.
        "-D_GLIBCXX23_CONSTEXPR=",
        "-Isrc",
        f"--gcc-install-dir={next(toolchain.glob('lib/gcc/*/*.*'))}",
        f"--sysroot={next(toolchain.glob('*/sysroot'))}",
        f"-isystem{toolchain}/include",
        f"-isystem{toolchain}/include/duckdb-source",
    ]


def units(files: list[Path]) -> list[list[Path]]:
    """A folder's tests are one of their own, and so is each benchmark's program."""
    groups: dict[tuple[Path, bool], list[Path]] = {}
    for path in files:
        if path.suffix == ".cc":
            owner = path if path.is_relative_to("bench") else path.parent
            groups.setdefault((owner, path.stem.endswith("_test")), []).append(path)
    return sorted(groups.values(), key=len, reverse=True)


def tidy(sources: list[Path], flags: list[str], precompiled: Path, passed: Path) -> bool:
    digest = hashlib.sha256(repr([sources, flags, sys.prefix]).encode())
    for path in [Path(".clang-tidy"), *sorted(set(sources).union(*map(own_includes, sources)))]:
        digest.update(path.read_bytes())
    stamp = passed / digest.hexdigest()
    if stamp.exists():
        return True
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
        print(*(f'#include "{path.resolve()}"  // NOLINT' for path in sources), sep="\n", file=unit, flush=True)
        if run(
            "clang-tidy", "--quiet", "--config-file=.clang-tidy", unit.name, "--", *flags, "-include-pch", precompiled
        ):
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

    def run_on_web(tool: str, *options: str) -> bool:
        return run(arguments.toolchain / "bin/node", f"node_modules/.bin/{tool}", *options, folder="web")

    results = {
        "clang-format": run("clang-format", *(["-i"] if arguments.fix else ["--dry-run", "--Werror"]), *files),
        "ruff format": run("ruff", "format", *([] if arguments.fix else ["--diff"])),
        "ruff": run("ruff", "check", *(["--fix"] if arguments.fix else [])),
        "mypy": run("mypy"),
        "prettier": run_on_web("prettier", "--write" if arguments.fix else "--check", "."),
        "eslint": run_on_web("eslint", "--max-warnings=0"),
        "tsc": run_on_web("tsc"),
    }
    flags = compiler_flags(arguments.toolchain)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        precompiled = Path(folder, "precompiled.pch")
        run("clang-22", "-xc++-header", "-fpch-instantiate-templates", *flags, "src/precompiled.h", "-o", precompiled)
        verdicts = list(pool.map(lambda sources: tidy(sources, flags, precompiled, arguments.cache), units(files)))
    results["clang-tidy"] = all(verdicts)

    for tool, ok in results.items():
        print(f"{tool}: {'ok' if ok else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
