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
    "query_ratio": "Query CPU / optimized table's",
}


def main(series: str, path: str) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "font.size": 9})
    figure = Figure(figsize=(10, 5), layout="constrained")
    *panels, legend = figure.subplots(2, 3).flat
    for panel, (name, title) in zip(panels, TITLES.items(), strict=True):
        for mode, samples in json.loads(series).items():
            panel.plot([one["commits"] for one in samples], [one[name] for one in samples], label=f"optimizing {mode}")
        panel.set(title=title, xlabel="commits", ylim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    legend.axis("off")
    legend.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


if __name__ == "__main__":
    main(*sys.argv[1:])
