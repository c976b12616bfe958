"""Freshness without commits: what live reads and lazy commits cost, on MinIO and at the default prices.

Each part has servers of its own. It returns `grids` to print, by their titles, and `ratios` to judge.
"""

import json
from pathlib import Path

from bench.live import bill, budget, latency, overhead, query, quiet
from bench.live.deployment import start_servers
from bench.measure import say
from bench.report import Figures, grid, judge, verdict

PARTS = {"bill": bill, "latency": latency, "quiet": quiet, "query": query, "overhead": overhead, "budget": budget}


def run(folder: Path, quick: bool, part: list[str] | None = None) -> Figures:
    parts = {}
    ratios: dict[str, tuple[float, float]] = {}
    for name in dict.fromkeys(part or PARTS):
        say(f"live: {name}")
        (folder / name).mkdir()
        with start_servers(folder / name) as shared:
            parts[name] = PARTS[name].run(shared, quick)
        # Kept at once, so that a failure of a later part does not lose it.
        Path(f"build/live-{name}.json").write_text(json.dumps(parts[name], indent=2))
        ratios |= parts[name].pop("ratios")
    return {"parts": parts} | judge(ratios, quick)


def describe(result: Figures) -> str:
    grids = [grid(title, rows) for part in result["parts"].values() for title, rows in part["grids"].items()]
    heading = "live: requests are as MinIO counts them; more is in build/live-PART.json"
    return "\n".join([heading, *(line for lines in grids for line in lines), *verdict(result)])
