"""Times sparseops beside its peers, checks that their results agree, and prints the ratios."""

import argparse
import contextlib
import io
import signal
import sys
from typing import Any

from . import (
    cell,
    dlrm,
    memory,
    ops,
    overload,
    plot,
    rate,
    scaling,
    shards,
    storage,
    sweep,
    tails,
    text_import,
)
from .op_cases import CASES
from .race import Track, judge, report
from .suite import BENCHMARKS, RATES, Benchmark

# Benchmarks of sparseops alone. Each prints its figures and returns which bounds it met.
_ALONE = {
    "dlrm-types": dlrm.report,
    "threads": scaling.threads,
    "tenfold": scaling.tenfold,
    "memory": memory.report,
    "cycles": memory.cycles,
    "endless": memory.endless,
    "swap": tails.swap,
    "growth": tails.growth,
    "snapshot": tails.snapshot,
    "recovery": storage.recovery,
    "text-import": text_import.report,
    "overload": overload.report,
    "shards": shards.report,
}
_RACES = {benchmark.name: benchmark for benchmark in [*BENCHMARKS, *RATES]}
_NAMES = [*_RACES, *_ALONE, "ops", "sweep", "plot"]


def _selected(pattern: str) -> list[str]:
    """A name selects itself; a family such as "sum" selects its member at each size."""
    names = [
        name for name in _NAMES if name == pattern or name.removeprefix(f"{pattern}-").isdigit()
    ]
    if not names:
        raise argparse.ArgumentTypeError(f"{pattern!r} is none of {', '.join(_NAMES)}")
    return names


def _cell(name: str) -> cell.Cell:
    named = cell.Cell(**_settings(name))
    if flaw := named.flaw():
        raise argparse.ArgumentTypeError(f"{name!r} cannot be timed: {flaw}")
    return named


def _settings(text: str) -> dict[str, Any]:
    try:
        return cell.settings(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _arguments() -> argparse.Namespace:
    entrants = {e.name for benchmark in BENCHMARKS for e in [*benchmark.ours, *benchmark.peers]}
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        type=_selected,
        metavar="NAME",
        help=f"{', '.join(_NAMES)}, or a family such as sum (default: all but plot)",
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=sorted(entrants),
        help="time only this entrant (repeatable); cpp, python and engine are sparseops",
    )
    parser.add_argument(
        "--op",
        action="append",
        choices=sorted({case.op for case in CASES.values()}),
        metavar="OP",
        help="of ops, time only this one (repeatable)",
    )
    parser.add_argument("--rounds", type=int, default=20, help="turns of 0.1 s for each entrant")
    group = parser.add_argument_group("sweep")
    group.add_argument("--seed", type=int, default=0, help="which cells are drawn")
    group.add_argument("--minutes", type=float, default=15, help="for how long (default: 15)")
    group.add_argument(
        "--where",
        type=_settings,
        default={},
        metavar="SETTINGS",
        help="draw only cells that have these, such as via=torch,dim=3",
    )
    group.add_argument(
        "--cell",
        type=_cell,
        action="append",
        help="time only the cell of this name, as the sweep prints it (repeatable)",
    )
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not next(cell.sample(args.seed, args.where), None):
        parser.error("no cell has the settings of --where")
    return args


def _race(track: Track, benchmark: Benchmark, args: argparse.Namespace) -> list[bool]:
    ours, peers = (
        [entrant for entrant in side if not args.only or entrant.name in args.only]
        for side in (benchmark.ours, benchmark.peers)
    )
    if not ours + peers:
        return []
    if benchmark in RATES:
        speeds = rate.measure(track, benchmark.workload, ours, peers)
    else:
        speeds = report(benchmark, track.race(benchmark.workload, ours, peers, args.rounds))
    if not args.only:
        plot.record(benchmark.name, {entrant.name: speed for entrant, speed in speeds.items()})
    return judge(benchmark, speeds)


def _run(track: Track, name: str, args: argparse.Namespace) -> list[bool]:
    if name in _RACES:
        return _race(track, _RACES[name], args)
    if name == "sweep":
        outcomes = sweep.run(track, args.cell or cell.sample(args.seed, args.where), args.minutes)
        if not args.cell and not args.where:
            plot.record(name, {outcome.cell: outcome.ratio for outcome in outcomes})
        return [all(outcome.ratio >= 1 for outcome in outcomes)]
    track.close()  # The rest need its memory and none of its processes.
    if name == "plot":
        plot.draw()
        return []
    if name == "ops":
        cases = [case for case in CASES.values() if not args.op or case.op in args.op]
        met = ops.report(cases, args.rounds)
        if not args.op and (untimed := ops.without_a_case()):
            print(f"  not timed: {', '.join(untimed)}")
        return met
    return _ALONE[name]()


def main() -> None:
    args = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that peers clean up
    chosen = {name for names in args.names or [_NAMES[:-1]] for name in names}
    met = []
    with contextlib.closing(Track()) as track:
        for name in sorted(chosen, key=_NAMES.index):
            print(name)
            met += _run(track, name, args)
    if met:
        print(f"{sum(met)} of {len(met)} targets met")


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    main()
