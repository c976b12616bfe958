"""What measured usage costs at meltrun's default prices.

A usage has `seconds`, `cpu_seconds`, and `store_requests` by kind.
"""

import tomllib

from bench.measure import BINARIES, measure
from bench.report import Figures

MONTH_S = 730 * 3600


def prices() -> Figures:
    return tomllib.loads(measure(BINARIES / "meltrun", "cost", "--show-prices")[1])


def dollars_by_part(usage: Figures, memory_mib: float, price: Figures) -> dict[str, float]:
    """Deleting is free, and all that is not a PUT or a LIST costs as much as a GET."""
    by_kind = {"put_requests": price["put_thousand"], "list_requests": price["list_thousand"], "delete_requests": 0}
    requests = sum(count * by_kind.get(kind, price["get_thousand"]) for kind, count in usage["store_requests"].items())
    return {
        "requests": requests / 1000,
        "CPU": usage["cpu_seconds"] / 3600 * price["cpu_hour"],
        "memory": usage["seconds"] / 3600 * memory_mib / 1024 * price["memory_gib_hour"],
    }


def dollars(usage: Figures, memory_mib: float, price: Figures) -> float:
    return sum(dollars_by_part(usage, memory_mib, price).values())


def monthly_bill(usage: Figures, price: Figures) -> dict[str, float]:
    """Dollars for a month at the rate of `usage`, which also has `peak_mib` and may have `stored_bytes`."""
    parts = dollars_by_part(usage, usage["peak_mib"], price)
    bill = {part: amount * MONTH_S / usage["seconds"] for part, amount in parts.items()}
    bill["storage"] = usage.get("stored_bytes", 0) / 2**30 * price["storage_gib_month"]
    return bill | {"total": sum(bill.values())}
