"""python -m bench.race.plot RESULTS FILE: draws the figures of the benchmark of peers."""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.race.workloads import CONTENDERS, DEFAULTS

TITLES = {
    "records/CPU s": "Records per CPU second",
    "peak MiB": "Peak memory, MiB",
    "store/GiB": "Store requests per GiB",
    "p99 s": "Produce to visible, p99, s",
    "Spark query s": "Spark's query of the result, s",
    "$/billion": "Dollars per billion changes",
}
LOGARITHMIC = {"records/CPU s", "store/GiB", "p99 s", "$/billion"}
WIDTH = 0.17
LABELS = {DEFAULTS: "meltrun's defaults (live readers; others wait up to 5 min)"}


def main(results: str, path: str) -> None:
    workloads = json.loads(Path(results).read_text())["workloads"]
    matplotlib.rcParams.update({"svg.fonttype": "none", "font.size": 9})
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    panels = figure.subplots(2, 3).flat
    for panel, (name, title) in zip(panels, TITLES.items(), strict=True):
        for number, contender in enumerate(CONTENDERS):
            bars = {
                place + (number - 2) * WIDTH: workload["heats"][contender]["summary"][name]
                for place, workload in enumerate(workloads.values())
                if name in workload["heats"].get(contender, {}).get("summary", {})
            }
            if bars:
                panel.bar([*bars], [*bars.values()], WIDTH, label=LABELS.get(contender, contender), color=f"C{number}")
        if name in LOGARITHMIC:
            panel.set_yscale("log")
        panel.set(
            title=title + (" (log scale)" if name in LOGARITHMIC else ""),
            xticks=range(len(workloads)),
            xticklabels=workloads,
        )
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


if __name__ == "__main__":
    main(*sys.argv[1:])
