"""What is streamed, how fast, and to whom."""

from dataclasses import dataclass, replace

from bench.events import COLUMNS

# "meltrun" commits as often as the peers. DEFAULTS is meltrun with no --freshness, and is read live.
DEFAULTS = "meltrun-defaults"
DEFAULT_FRESHNESS_S = 300
OURS = ("meltrun", DEFAULTS)
CONTENDERS = (*OURS, "flink", "spark", "connect")
PARTITIONS = 4
NAMESPACE = "bench"
FILLER_TYPES = ("BIGINT", "VARCHAR", "DOUBLE")


@dataclass(frozen=True)
class Workload:
    """Events come in three phases: a row for each key at once, then changes to warm up, and those that are measured."""

    keys: int = 1_000_000
    rate: int = 25_000
    interval_s: int = 10
    # Both end midway between two commits, so that a small difference in timing gives nobody one commit more.
    # In ten minutes, one commit more matters little.
    warm_up_s: int = 15
    measured_s: int = 35
    upsert: bool = True
    skewed: bool = False
    string_keys: bool = False
    width: int = len(COLUMNS)
    table_count: int = 1
    # How many times lower than the cheapest peer's the bill of DEFAULTS must be. Without it, DEFAULTS does not run.
    saving_target: int | None = None

    @property
    def columns(self) -> dict[str, str]:
        fillers = {f"c{n}": FILLER_TYPES[n % len(FILLER_TYPES)] for n in range(len(COLUMNS), self.width)}
        return COLUMNS | ({"id": "VARCHAR"} if self.string_keys else {}) | fillers

    @property
    def row_type(self) -> str:
        """The members of a struct, in the SQL of Flink and Spark."""
        return ", ".join(f"{name} {kind.replace('VARCHAR', 'STRING')}" for name, kind in self.columns.items())

    @property
    def tables(self) -> list[str]:
        return [f"orders{number}" for number in range(self.table_count)]

    @property
    def phases(self) -> tuple[range, range, range]:
        warm = self.keys + self.rate * self.warm_up_s
        return range(self.keys), range(self.keys, warm), range(warm, warm + self.rate * self.measured_s)

    @property
    def contenders(self) -> list[str]:
        takes_part = {"connect": not self.upsert, DEFAULTS: self.saving_target is not None}
        return [name for name in CONTENDERS if takes_part.get(name, True)]

    def sized(self, quick: bool, rate: int | None, duration: int | None) -> "Workload":
        """`rate` is that of the usual workloads. The slower ones keep their share of it."""
        own = self
        if quick:
            own = replace(own, keys=own.keys // 20, rate=own.rate // 10, table_count=min(own.table_count, 10))
            own = replace(own, interval_s=2, warm_up_s=3, measured_s=5)
        if rate:
            own = replace(own, rate=max(1, rate * self.rate // Workload.rate))
        if duration and duration % DEFAULT_FRESHNESS_S != 0:  # DEFAULTS would not be charged its share of commits.
            own = replace(own, saving_target=None)
        return replace(own, measured_s=duration or own.measured_s)


WORKLOADS = {
    "append": Workload(upsert=False),
    "uniform": Workload(measured_s=600, saving_target=5),
    "skewed": Workload(skewed=True),
    "wide": Workload(keys=200_000, rate=5_000, width=100),
    "strings": Workload(string_keys=True),
    # Two rounds are 400 commits, which is warm-up enough, and each round takes Spark over a minute.
    "tables": Workload(keys=200_000, rate=5_000, table_count=200, warm_up_s=2, measured_s=600, saving_target=20),
}
