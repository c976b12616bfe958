"""Makes dist/ a conda channel with one package: the executable as it was built and tested.

It depends on exactly the builds of the libraries that it was linked with, as C++ libraries keep no stable ABI.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

EXECUTABLE = Path("build/release/bin/meltrun").resolve()
RUNTIMES = {"libgcc", "libstdcxx"}  # These do keep one.
TIMEOUT_S = 600


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, timeout=TIMEOUT_S)


def requirements(toolchain: Path) -> list[str]:
    needed = {f"lib/{name}" for name in output_of("patchelf", "--print-needed", EXECUTABLE).split()}
    found = ["__glibc >=2.28"]
    for path in sorted(toolchain.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        if needed.intersection(package["files"]):
            pin = ">={version}" if package["name"] in RUNTIMES else "=={version} {build}"
            found.append(("{name} " + pin).format(**package))
    return found


def recipe(toolchain: Path) -> dict[str, object]:
    version = re.findall(r"[\d.]+", output_of(EXECUTABLE, "--version"))[0]
    script = [
        f"install -D '{EXECUTABLE}' $PREFIX/bin/meltrun",
        "patchelf --force-rpath --set-rpath '$ORIGIN/../lib' $PREFIX/bin/meltrun",
        "mkdir -p $PREFIX/share/bash-completion/completions",
        f"'{EXECUTABLE}' completion bash >$PREFIX/share/bash-completion/completions/meltrun",
    ]
    return {
        "package": {"name": "meltrun", "version": version},
        "source": {"path": str(Path("LICENSE").resolve())},
        "build": {"script": script, "dynamic_linking": {"binary_relocation": False}},
        "requirements": {"run": requirements(toolchain)},
        "about": {
            "summary": "Streams changes into Apache Iceberg tables exactly once, and keeps them optimized",
            "license": "Apache-2.0",
            "license_file": "LICENSE",
        },
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recipe.yaml")
        path.write_text(json.dumps(recipe(Path(sys.argv[1]))))
        options = ["--output-dir", "dist", "--no-include-recipe", "--test", "skip", "--package-format", "conda:9"]
        output_of("rattler-build", "build", "--quiet", "--recipe", path, *options)
    print(*Path("dist").glob("linux-*/meltrun-*.conda"), sep="\n")


if __name__ == "__main__":
    main()
