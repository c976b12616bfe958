"""The manual's examples run as they are written."""

import re
import shutil
import subprocess
from pathlib import Path

from harness import EXECUTABLE, TIMEOUT_S

ROOT = Path(__file__).resolve().parent.parent


def test_examples(meltrun):
    shutil.copytree(ROOT / "examples", meltrun.folder / "examples")
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    blocks = [block for page in pages for block in re.findall(r"```sh\n(meltrun .*?)```", page.read_text(), re.DOTALL)]
    environment = {**meltrun.environment, "PATH": f"{EXECUTABLE.parent}:{meltrun.environment['PATH']}"}
    result = subprocess.run(
        ["bash", "-ec", "".join(blocks)],
        cwd=meltrun.folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert result.returncode == 0, result.stderr
    assert re.search(r"paid +2\nplaced +1\nshipped +1\n", result.stdout)
    assert meltrun.json("table", "list") == ["shop.copies", "shop.orders", "shop.sales"]
