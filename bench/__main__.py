"""./dev bench [NAME] [--quick] [--json] [--warehouses N] [--rate N] [--duration SECONDS]
[--workload NAME]... [--contender NAME]... [--part NAME]...
"""

import argparse
import json
import tempfile
from pathlib import Path

from bench import cost, ingest, kafka, keys, layout, mirror, optimize, read, soak, transforms
from bench.ch import benchmark as ch
from bench.live import benchmark as live
from bench.race import benchmark as race
from bench.race.workloads import CONTENDERS, WORKLOADS
from bench.scale_out import benchmark as scale_out
from bench.serve import benchmark as serve

BENCHMARKS = {
    "ingest": ingest,
    "transforms": transforms,
    "keys": keys,
    "kafka": kafka,
    "read": read,
    "optimize": optimize,
    "layout": layout,
    "cost": cost,
    "scale-out": scale_out,
    "soak": soak,
    "mirror": mirror,
    "ch": ch,
    "live": live,
    "serve": serve,
    "peers": race,  # Last, as it makes this process large, and a child's peak memory starts from that.
}
OPTIONS = {
    "ch": {"warehouses", "rate", "duration"},
    "live": {"part"},
    "peers": {"rate", "duration", "workload", "contender"},
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help="default: all")
    parser.add_argument("--quick", action="store_true", help="a smaller workload, run once")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    group = parser.add_argument_group("options of ch, live and peers")
    group.add_argument("--rate", type=int, metavar="N", help="row changes a second (default: 1350 and 25000)")
    group.add_argument("--duration", type=int, metavar="SECONDS", help="of the load (default: 1800, and 35 or 600)")
    group.add_argument("--warehouses", type=int, metavar="N", help="of ch: TPC-C's scale (default: 2)")
    group.add_argument("--workload", action="append", choices=WORKLOADS, help="of peers; may be repeated")
    group.add_argument("--contender", action="append", choices=CONTENDERS, help="of peers; may be repeated")
    group.add_argument("--part", action="append", choices=live.PARTS, help="of live; may be repeated")
    arguments = parser.parse_args()
    given = vars(arguments).items()
    options = {name: value for name, value in given if value is not None and name in set().union(*OPTIONS.values())}
    for name, value in options.items():
        if name not in OPTIONS.get(arguments.name, ()):
            parser.error(f"--{name} is for {' and '.join(owner for owner in OPTIONS if name in OPTIONS[owner])}")
        if isinstance(value, int) and value < 1:
            parser.error(f"--{name} must be positive")

    results = {}
    for name, benchmark in BENCHMARKS.items():
        if arguments.name in (None, name):
            # Beside the build and not in /tmp, which may be memory and would make syncing free.
            with tempfile.TemporaryDirectory(dir="build") as folder:
                results[name] = benchmark.run(Path(folder).resolve(), arguments.quick, **options)
            if not arguments.json:
                print(benchmark.describe(results[name]))
    if arguments.json:
        print(json.dumps(results, indent=2))


main()
