"""Times sparseops beside its peers, checks that their results agree, and prints the ratios."""

import argparse
import sys

from . import dlrm, memory, ops, overload, shards, storage, tails
from .op_cases import CASES
from .race import race, report
from .suite import BENCHMARKS

# Benchmarks of sparseops alone. Each prints its figures and returns which bounds it met.
_ALONE = {
    "dlrm-v2": dlrm.report,
    "memory": memory.report,
    "cycles": memory.cycles,
    "endless": memory.endless,
    "swap": tails.swap,
    "growth": tails.growth,
    "snapshot": tails.snapshot,
    "recovery": storage.recovery,
    "overload": overload.report,
    "shards": shards.report,
}
_OPS = "ops"


def _matches(name: str, pattern: str) -> bool:
    """A name selects itself; a family such as "sum" selects its member at each size."""
    family, _, size = name.rpartition("-")
    return pattern == name or (pattern == family and size.isdigit())


def main() -> None:
    names = [*(benchmark.name for benchmark in BENCHMARKS), *_ALONE, _OPS]
    entrants = sorted({entrant.name for benchmark in BENCHMARKS for entrant in benchmark.entrants})
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"{', '.join(names)}, or a family such as sum (default: all)",
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=entrants,
        help="time only this entrant (repeatable); cpp, python and engine are sparseops",
    )
    parser.add_argument(
        "--op",
        action="append",
        choices=sorted({case.op for case in CASES.values()}),
        metavar="OP",
        help=f"of {_OPS}, time only this one (repeatable)",
    )
    parser.add_argument("--rounds", type=int, default=20, help="turns of 0.1 s for each entrant")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    for pattern in args.names:
        if not any(_matches(name, pattern) for name in names):
            parser.error(f"no benchmark is named {pattern!r}; choose from {', '.join(names)}")
    chosen = {name for name in names if any(_matches(name, p) for p in args.names or names)}

    met = []
    for benchmark in BENCHMARKS:
        running = [e for e in benchmark.entrants if e.name in (args.only or entrants)]
        if benchmark.name in chosen and running:
            print(benchmark.name)
            met += report(benchmark, race(benchmark.workload, running, args.rounds))
    for name, run in _ALONE.items():
        if name in chosen:
            print(name)
            met += run()
    if _OPS in chosen:
        print(_OPS)
        cases = [case for case in CASES.values() if not args.op or case.op in args.op]
        met += ops.report(cases, args.rounds)
        if not args.op and (untimed := ops.without_a_case()):
            print(f"  not timed: {', '.join(untimed)}")
    if met:
        print(f"{sum(met)} of {len(met)} targets met")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    main()
