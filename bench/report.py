"""Figures against their targets, and as text."""

from typing import Any

Figures = dict[str, Any]


def judge(ratios: dict[str, tuple[float, float]], quick: bool) -> Figures:
    """Each is a ratio with the most that it may be."""
    return {
        "targets": {name: {"ratio": ratio, "at_most": limit} for name, (ratio, limit) in ratios.items()},
        "targets_met": None if quick else all(ratio <= limit for ratio, limit in ratios.values()),
    }


def grid(title: str, rows: Figures) -> list[str]:
    names = [name for name in next(iter(rows.values())) if name != "rows"]
    heading = f"\n  {title:<50}" + "".join(f"{name:>15}" for name in names)
    return [heading, *(f"    {row:<48}" + "".join(f"{own[n]:>15.3f}" for n in names) for row, own in rows.items())]


def verdict(result: Figures) -> list[str]:
    words = {True: "met", False: "MISSED", None: "not judged in a quick run"}
    return [*grid("targets", result["targets"]), "  targets: " + words[result["targets_met"]]]
