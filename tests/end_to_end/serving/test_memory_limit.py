"""Every op and call, from its largest size down: refused, or inside --memory-limit.

Each is tried at ever smaller sizes until it succeeds, so it also runs at nearly the largest size
that the server takes on.
"""

import contextlib
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import message_factory

import sparseops as so

NATIVE = "/sparseops.v1.SparseOps/"
INFERENCE = "/inference.GRPCInferenceService/"
MIB = 1 << 20
LIMIT = 512 * MIB
LARGEST = 255 * MIB  # just under --max-message-size


class Limited:
    """A server with the limit, whose tables leave `room` bytes of their share."""

    def __init__(self, front, room):
        self.front, self.client = front, front.connect(retry=False, timeout=120)
        self.limit, self.largest = front.figure("memory_limit_bytes"), min(LARGEST, room)
        rows = int(front.figure("table_memory_limit_bytes") - room) // 1024
        if rows > 0:
            self.client.create_table("ballast", 256, rows=rows, init=so.Uniform(0, 1))

    @contextlib.contextmanager
    def watched(self, name):
        Path(f"/proc/{self.front.server.pid}/clear_refs").write_text("5")  # resets the peak
        yield
        peak = self.front.memory("VmHWM")
        print(f"{name}: {peak // MIB} MiB")
        assert peak <= self.limit, f"{name} took the server to {peak // MIB} MiB"

    def squeeze(self, name, call, largest=None):
        """`call` takes a number of bytes, and makes a request or a result of about that size."""
        size = largest or self.largest
        with self.watched(name):
            while not succeeds(call, size):
                size //= 2
                assert size > 1000, f"{name} is always refused"


def succeeds(call, *arguments):
    start = time.monotonic()
    try:
        call(*arguments)
    except so.Error as error:
        code, text = error.code, str(error)
    except grpc.RpcError as error:
        code, text = error.code().name, error.details()
    else:
        return True
    assert code == "RESOURCE_EXHAUSTED", text
    # gRPC itself resets the stream of a request that was not announced and does not fit.
    assert any(cause in text for cause in ("--memory-limit", "--max-", "RST_STREAM", "reset")), text
    assert time.monotonic() - start < 30, text
    return False


@pytest.fixture(params=[LIMIT, 48 * MIB], ids=["empty", "nearly_full"])
def limited(request, start, wait_for):
    front = start(memory_limit=LIMIT, threads=4)
    yield Limited(front, request.param)
    wait_for(lambda: front.figure("memory_bytes", use="calls") == 0)


@pytest.fixture(params=[LIMIT, 64 * MIB], ids=["usual", "smallest"])
def full(request, start):
    # With more pollers than free cores, gRPC is late to drop the requests that do not fit.
    return Limited(start(memory_limit=request.param, threads=1), 4 * MIB)


def halves(*shape):
    return np.zeros(shape, np.float16)


def ints(*shape):
    return np.zeros(shape, np.int32)


def distinct(count):
    return np.arange(count, dtype=np.int32)


def usual_arguments(op, size):
    """Inputs of one shape, which suit element-wise ops and reductions."""
    needed = [entry for entry in op["inputs"] if not entry["optional"]]
    dtypes = [np.dtype("f2" if "float16" in e["dtypes"] else e["dtypes"][0]) for e in needed]
    shape = size // sum(dtype.itemsize for dtype in dtypes) // 2, 2
    return {e["name"]: np.zeros(shape, dtype) for e, dtype in zip(needed, dtypes, strict=True)}


def step_arguments(op, size):
    names = [entry["name"] for entry in op["inputs"] if entry["name"] != "indices"]
    count = size // (2 * len(names) + 4)
    required = [a["name"] for a in op["attributes"] if a["default_value"] is None]
    settings = {name: 1 if name == "step" else 0.5 for name in required}
    return {name: halves(count) for name in names} | {"indices": distinct(count)} | settings


def bag_arguments(size):
    count = size // 12
    return {"weight": halves(count, 1), "indices": distinct(count), "offsets": distinct(count)}


# For the ops that `usual_arguments` does not suit: the arguments that take the most scratch.
ARGUMENTS = {
    "add": lambda n: {"a": halves(n // 2048, 1), "b": halves(1024)},
    "cast": lambda n: {"x": np.zeros(n // 8, np.uint8), "to": "float64"},
    "dense_to_jagged": lambda n: {"dense": halves(n // 6, 1, 1), "offsets": distinct(n // 6 + 1)},
    "dequantize_rowwise": lambda n: {"x": np.zeros((n // 1024, 128), np.uint8), "bits": 4},
    "embedding_bag": lambda n: bag_arguments(n) | {"padding_idx": 0},
    "embedding_bag_backward": lambda n: (
        bag_arguments(n) | {"grad": halves(n // 12, 1), "mode": "max"}
    ),
    "jagged_to_padded_dense": lambda n: (
        {"values": halves(n // 6, 1), "offsets": distinct(n // 6 + 1), "max_lengths": 3}
    ),
    "permute_2d_sparse_data": lambda n: (
        {"permute": ints(n // 4), "lengths": np.int32([[1]]), "values": halves(1)}
    ),
    "quantize_rowwise": lambda n: {"x": halves(n // 10, 2)},
    "reshape": lambda n: {"x": halves(n // 2), "shape": [-1, 1]},
    "segment_reduce": lambda n: {"data": halves(0, 2), "lengths": ints(n // 4), "reduce": "mean"},
    "segment_sum_csr": lambda n: {"csr_seg": ints(n // 4), "values": halves(0), "batch_size": 1},
    "top_k": lambda n: {"x": np.zeros(n // 9, np.uint8), "k": n // 9},
    "unique": lambda n: {"x": distinct(n // 4)},
    "unsorted_segment_sum": lambda n: (
        {"data": np.uint8([1]), "segment_ids": ints(1), "num_segments": n}
    ),
}


def test_every_op_stays_inside_the_limit(limited):
    """A new op that `usual_arguments` does not suit fails here until it is in ARGUMENTS."""
    ops = limited.client.ops._list_ops()
    assert set(ARGUMENTS) <= {op["name"] for op in ops}
    for op in ops:

        def call(size, op=op):
            if op["name"] in ARGUMENTS:
                arguments = ARGUMENTS[op["name"]](size)
            elif op["name"].startswith("sparse_apply_"):
                arguments = step_arguments(op, size)
            else:
                arguments = usual_arguments(op, size)
            getattr(limited.client.ops, op["name"])(**arguments)

        limited.squeeze(op["name"], call)


def grid(count):
    """Two small arrays whose sum holds about `count` distinct numbers."""
    side = int(count**0.5)
    return distinct(side)[:, None] * side, distinct(side)


def flat(p, x, y):
    return p.ops.reshape(x + y, [-1])


def keep_many(p, x, y):
    values = [x + y + i for i in range(100)]
    return p.ops.reduce_max(sum(values[1:], values[0]))


def train(p, x, y):
    keys = flat(p, x, y)
    p.update("t", keys, p.lookup("t", keys))


def lookup_many(client, size):
    client.lookup(["t"] * 4096, distinct(size // 16384 * 4096), [size // 16384] * 4096)


def update_one_key(client, size):
    client.update("t", ints(size // 4), np.ones((1, WIDE), np.float32), [size // 4])


def update(client, size):
    client.update("t", distinct(size // 4), np.float32([[1]]), [size // 4], "mean")


def program(function, bytes_a_number=4):
    traced = so.program(function)
    return lambda client, size: client.run(traced, *grid(size // bytes_a_number))


WIDE = 256
NOISE = {"init": so.Normal(1), "optimizer": so.Adam(0.1)}
SGD = {"optimizer": so.Sgd(1)}

# The settings of table "t", and a call.
TABLE_CALLS = {
    "lookup": ({}, lambda c, n: c.lookup("t", distinct(n // 4), [n // 4])),
    "lookup of initial rows": (NOISE, lambda c, n: c.lookup("t", distinct(n // 4), padding_key=0)),
    "lookup of empty bags": ({}, lambda c, n: c.lookup("t", ints(0), ints(n // 4), "mean")),
    "lookup of many features": (NOISE, lookup_many),
    "read": (NOISE, lambda c, n: c.read("t", distinct(n // 4))),
    "write": (NOISE, lambda c, n: c.write("t", distinct(n // 8), np.zeros((n // 8, 1), "f4"))),
    "update": (NOISE, update),
    "update that evicts": (SGD | {"ttl": 1000}, update),
    "update that only counts": (SGD | {"admit_after": 2}, update),
    "update of one key": (SGD | {"dim": WIDE}, update_one_key),
    "delete": ({}, lambda c, n: c.delete("t", distinct(n // 4))),
    "delete in a fixed table": (
        NOISE | {"rows": MIB},
        lambda c, n: c.delete("t", distinct(n // 4) % MIB),
    ),
    "program with top_k": (
        {},
        program(lambda p, x, y: p.ops.reduce_max(p.ops.top_k(x + y, k=100, axis=0)[0])),
    ),
    "program with unique": (
        {},
        program(lambda p, x, y: p.ops.reduce_max(p.ops.unique(flat(p, x, y))[0])),
    ),
    "program with many values": ({}, program(keep_many, 200)),
    "program with a lookup": ({}, program(lambda p, x, y: p.lookup("t", flat(p, x, y)))),
    "program with an update": (NOISE, program(train)),
}


def test_every_table_call_stays_inside_the_limit(limited):
    client = limited.client
    for name, (settings, call) in TABLE_CALLS.items():

        def attempt(size, call=call):
            try:
                call(client, size)
            except so.Error:
                info = client.table_info("t")
                assert (info.step, info.size) == (0, info.rows or 0)
                raise

        client.create_table("t", **{"dim": 1} | settings)
        limited.squeeze(name, attempt)
        client.drop_table("t")


def test_whole_tables_stay_inside_the_limit(limited, tmp_path):
    client, path = limited.client, tmp_path / "t.safetensors"

    def create(size):
        client.create_table("t", 1, rows=size // 4, init=so.Uniform(0, 1))
        client.drop_table("t")

    def import_array(size):
        client.import_table("t", np.broadcast_to(np.float32(1), (size // 1024, 256)))
        client.export_tables("t", path)
        client.drop_table("t")

    limited.squeeze("create_table", create, LIMIT)
    limited.squeeze("import and export", import_array, LIMIT)
    client.create_table("t", 1)
    with limited.watched("a table of many keys"):
        for first in range(0, 4 * MIB, 65536):
            if not succeeds(client.write, "t", distinct(65536) + first, np.ones((65536, 1), "f4")):
                break
        assert first > 0
        succeeds(lambda: list(client.keys("t")))
        succeeds(lambda: client.alter_table("t", ttl=1000))
        succeeds(client.export_tables, "t", path)
        client.drop_table("t")
        succeeds(client.import_tables, path)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def test_parsing_any_request_stays_inside_the_limit(full, pool):
    """An empty entry of a repeated field takes two bytes on the wire, and up to 200 once parsed."""
    channel = full.front.channel()
    methods = [m for service in pool[1] for m in service.methods if m.name != "Watch"]
    for method in methods:
        path = f"/{method.containing_service.full_name}/{method.name}"
        lists = [f.number for f in method.input_type.fields if f.is_repeated]
        for number in [*lists, 13]:  # no request has a field 13
            request = field(number, b"") * (2 * MIB - 16)
            with full.watched(f"{method.name}, field {number}"), contextlib.suppress(grpc.RpcError):
                list(channel.stream_stream(path)(iter([request]), timeout=60))


def test_inference_stays_inside_the_limit(limited, pool):
    descriptor = pool[0].FindMessageTypeByName("inference.ModelInferRequest")
    infer = limited.front.channel().unary_unary(INFERENCE + "ModelInfer")
    limited.client.create_table("t", 1, init=so.Normal(1))

    def send(model, name, datatype, shape, data):
        request = message_factory.GetMessageClass(descriptor)(
            model_name=model, inputs=[{"name": name, "datatype": datatype, "shape": shape}]
        )
        try:
            infer(request.SerializeToString() + field(7, data), timeout=120)
        except grpc.RpcError as error:
            if "Received message larger" not in error.details():  # of the reply, which was computed
                raise

    cases = {
        "widened input": lambda n: send("reduce_sum", "x", "INT8", [n], bytes(n)),
        "one bag": lambda n: send(
            "table.t", "keys", "INT32", [1, n // 4], distinct(n // 4).tobytes()
        ),
        "many bags": lambda n: send("table.t", "keys", "INT8", [n, 1], bytes(n)),
        "op": lambda n: send("unique", "x", "UINT8", [n], bytes(n)),
    }
    for name, call in cases.items():
        limited.squeeze(name, call, LARGEST)


def test_large_calls_at_once_stay_inside_the_limit(limited):
    client = limited.front.connect(timeout=120)
    x = distinct(limited.largest // 64)
    with limited.watched("a burst"), ThreadPoolExecutor(16) as threads:
        sizes = threads.map(lambda _: len(client.ops.unique(x=x)[0]), range(16))
        assert list(sizes) == [len(x)] * 16


LATE_RESETS = pytest.mark.xfail(
    reason="gRPC resets streams late, which sometimes takes the smallest server over its limit",
    raises=AssertionError,
    strict=False,
)


@pytest.mark.parametrize(
    "full",
    [pytest.param(LIMIT, id="usual"), pytest.param(64 * MIB, id="smallest", marks=LATE_RESETS)],
    indirect=True,
)
def test_unannounced_requests_at_once_stay_inside_the_limit(full, encode):
    for size in (MIB // 16, MIB, 16 * MIB):
        request = encode("CallOp", {"x": ints(size // 4)}, op="neg")
        sends = [full.front.channel().unary_unary(NATIVE + "CallOp") for _ in range(8)]
        with full.watched(f"requests of {size} bytes"):
            calls = [
                send.future(request, timeout=120) for send in sends * min(8 * MIB // size + 4, 64)
            ]
            codes = {call.code().name for call in calls}
        assert codes <= {"OK", "RESOURCE_EXHAUSTED", "UNAVAILABLE"}  # gRPC may close a connection
    assert full.front.connect().ops.neg(x=np.int32([1])) == [-1]


@pytest.mark.parametrize(("connections", "count"), [(1, 30_000), (20, 15_000)])
def test_many_tiny_calls_at_once_stay_inside_the_limit(start, encode, connections, count):
    full = Limited(start(memory_limit=LIMIT, threads=4), 4 * MIB)
    full.client.create_table("t", 1)
    request = encode("Lookup", {"keys": np.int64([1])}, features=[{"table": "t"}])
    sends = [full.front.channel().unary_unary(NATIVE + "Lookup") for _ in range(connections)]
    for send in sends:
        send(request)
    with full.watched("tiny calls"):
        os.kill(full.front.server.pid, signal.SIGSTOP)  # so that they all arrive together
        try:
            calls = [sends[i % connections].future(request, timeout=300) for i in range(count)]
        finally:
            os.kill(full.front.server.pid, signal.SIGCONT)
        codes = {call.code().name for call in calls}
    assert {"OK"} <= codes <= ({"OK"} if connections == 1 else {"OK", "RESOURCE_EXHAUSTED"})


def test_no_container_is_used_that_a_refusal_would_break():
    root = Path(__file__).parents[3]
    sources = [
        path
        for folder in ("common", "kernels", "server")
        for path in (root / folder).rglob("*")
        if path.suffix in (".h", ".cc")
    ]
    users = [path.name for path in sources if re.search(r"absl::\w+_hash_", path.read_text())]
    assert users == ["hash_map.h"], "use HashMap and HashSet"
