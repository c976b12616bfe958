"""python -m bench.soak_plot SERIES FILE: draws the soak benchmark's series, which are given as JSON."""

import json
import sys

import matplotlib
from matplotlib.figure import Figure

TITLES = {
    "files": "Data and delete files",
    "metadata_mib": "Metadata folder, MiB",
    "memory_mib": "Memory, MiB",
    "commit_ms": "Commit time, ms",
    "query_ratio": "Warm query's CPU / optimized table's",
    "process_ratio": "Whole sql process's CPU / optimized table's",
}


def main(series: str, path: str) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "font.size": 9})
    figure = Figure(figsize=(10, 5), layout="constrained")
    panels = figure.subplots(2, 3).flat
    for panel, (name, title) in zip(panels, TITLES.items(), strict=True):
        for mode, samples in json.loads(series).items():
            panel.plot([one["commits"] for one in samples], [one[name] for one in samples], label=f"optimizing {mode}")
        panel.set(title=title, xlabel="commits", ylim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


if __name__ == "__main__":
    main(*sys.argv[1:])
