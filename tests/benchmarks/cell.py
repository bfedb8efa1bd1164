"""One point of the sweep: its name, how it is drawn, and who runs it."""

import itertools
import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from .entrants import CPP, GRPCIO, KSERVE, PYTHON, SERVERS, TORCH, TRITON, Entrant
from .op_cases import CASES
from .workload import Task, Workload

_OURS = {entrant.name: entrant for entrant in (CPP, PYTHON, TORCH, KSERVE)}
_TASKS_OF = {"torch": ("lookup", "train"), "kserve": ("lookup", "read", "op")}
_OPS = {re.sub(r"\W+", "-", name.replace(",", "")).strip("-"): name for name in CASES}
_DTYPES = ("float32", "float16", "bfloat16", "int8", "int4")
# All tables of a cell have this many values (64 MiB as float32), but at most this many rows.
_VALUES, _ROWS = 1 << 24, 1 << 18
_OP_ROWS = 16  # The cases take multiples of this.
_MOST_MISFITS = 10_000


@dataclass(frozen=True)
class Cell:
    via: str = ""
    call: str = ""
    op: str = ""
    pooling: str = "sum"
    dtype: str = "float32"
    tables: int = 1
    batch: int = 1
    bag: int = 1
    dim: int = 64
    skewed: int = 0
    keyed: int = 0
    shards: int = 1
    tls: int = 0
    clients: int = 1

    @property
    def name(self) -> str:
        """The settings that differ from the defaults."""
        usual = asdict(Cell())
        return ",".join(f"{k}={v}" for k, v in asdict(self).items() if v != usual[k])

    @property
    def ours(self) -> Entrant:
        return _OURS[self.via]

    @property
    def peers(self) -> list[Entrant]:
        alike = (GRPCIO, TRITON) if self.ours is KSERVE else SERVERS
        return [peer for peer in alike if peer.runs(self.workload)]

    @property
    def workload(self) -> Workload:
        tables = 0 if self.op else self.tables
        return Workload(
            Task(self.call),
            self.batch,
            self.dim,
            rows=(min(_VALUES // self.dim, _ROWS) // self.tables,) * tables,
            bags=(self.bag,) * tables,
            pooling=self.pooling,
            dtype=self.dtype,
            skewed=bool(self.skewed),
            op=_OPS.get(self.op, ""),
            tls=bool(self.tls),
            shards=self.shards,
            keyed=bool(self.keyed),
        )

    def flaw(self) -> str:
        """Why it cannot be timed, if it cannot."""
        if self.via not in _OURS or self.call not in _TASKS_OF.get(self.via, list(Task)):
            return f"via is one of {', '.join(_OURS)}, and call one that it has"
        if self.dtype not in _DTYPES or self.pooling not in ("sum", "mean", "max"):
            return "there is no such dtype or pooling"
        if min(self.tables, self.batch, self.bag, self.dim, self.shards, self.clients) < 1:
            return "sizes start at 1"
        task, quantized = Task(self.call), self.dtype.startswith("int")
        keys = self.clients * self.tables * self.batch * self.bag
        only_sums = quantized or self.shards > 1 or task is not Task.LOOKUP
        flaws = {
            "call=op needs a known op": self.op not in (_OPS if task is Task.OP else [""]),
            f"an op's batch is a multiple of {_OP_ROWS}": self.op and self.batch % _OP_ROWS,
            "it is too large": keys * self.dim > _VALUES or keys > _ROWS // 2 or self.clients > 64,
            "only pooled calls have bags or tables": not task.pools and self.tables * self.bag > 1,
            "that way in takes one table": self.via in _TASKS_OF and self.tables > 1,
            "the peers only sum there": only_sums and self.pooling != "sum",
            "quantized rows are not trained": quantized and task in (Task.TRAIN, Task.PUSH),
            "PyTorch's int4 rows have even dims": self.dtype == "int4" and self.dim % 2,
            "shards refuse it": self.shards > 1 and (self.via == "kserve" or task is Task.SCORE),
        }
        return next((flaw for flaw, found in flaws.items() if found), "")


def settings(text: str) -> dict[str, Any]:
    """Parses a cell's name, or a part of one."""
    types: dict[str, Any] = {field.name: field.type for field in fields(Cell)}
    pairs = [part.partition("=") for part in text.split(",")]
    if unknown := [key for key, _, _ in pairs if key not in types]:
        raise ValueError(f"{unknown[0]!r} is none of {', '.join(types)}")
    return {key: types[key](value) for key, _, value in pairs}


def _size(rng: random.Random, most: int) -> int:
    """Log-uniform from 1 to `most`, and half of the time a power of two."""
    bits = most.bit_length() - 1
    return round(2 ** rng.choice([rng.randint(0, bits), rng.uniform(0, bits)]))


def _draw(rng: random.Random, call: str, op: str) -> dict[str, Any]:
    # The torch module has few of the calls, so it gets more of those.
    via = rng.choice([*_OURS, TORCH.name])
    drawn = {
        "via": via,
        "call": call,
        "batch": _size(rng, 16_384),
        "shards": rng.choice([1, 1, 3]),
        "tls": rng.choice([0, 0, 1]),
        "clients": rng.choice([1, _size(rng, 64)]),
    }
    if call == Task.OP:
        return drawn | {"op": op, "batch": _OP_ROWS * _size(rng, 16_384 // _OP_ROWS)}
    drawn |= {
        "dtype": rng.choice(["float32", *_DTYPES]),
        "dim": _size(rng, 1024),
        "skewed": rng.randint(0, 1),
        "keyed": rng.randint(0, 1),
    }
    if call in (Task.LOOKUP, Task.TRAIN):
        drawn |= {
            "pooling": rng.choice(["sum", "sum", "sum", "mean", "max"]),
            "tables": 1 if via in _TASKS_OF else _size(rng, 32),
            "bag": _size(rng, 64),
        }
    return drawn


def sample(seed: int, fixed: Mapping[str, Any]) -> Iterator[Cell]:
    """Cells with the `fixed` settings. Calls and ops come in turn, and every other is an op."""
    rng = random.Random(seed)
    ops = itertools.cycle(rng.sample(list(_OPS), len(_OPS)))
    on_tables = ["lookup", "train", "lookup", "push", "read", "lookup", "write", "delete", "score"]
    calls = [call for other in on_tables for call in (other, "op")]
    if "call" in fixed or "op" in fixed:
        calls = [fixed.get("call", "op")]
    seen: set[Cell] = set()
    for call in itertools.cycle(list(calls)):
        if call not in calls:
            continue
        op = next(ops) if call == "op" else ""
        draws = (_draw(rng, call, op) for _ in range(_MOST_MISFITS))
        # A setting that a call does not have, such as an op's dtype, rules that call out.
        cells = (Cell(**drawn | dict(fixed)) for drawn in draws if fixed.keys() <= drawn.keys())
        if cell := next((cell for cell in cells if cell not in seen and not cell.flaw()), None):
            seen.add(cell)
            yield cell
        elif not (calls := [other for other in calls if other != call]):
            return
