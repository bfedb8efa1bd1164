"""Creates, trains and reads a table with nothing but the .proto files and grpcio.

    pip install grpcio grpcio-tools
    python plain_grpc.py 127.0.0.1:50051

It runs wherever gRPC does, and a client in another language takes the same steps. If the server
needs a token, put it in SPARSEOPS_TOKEN.
"""

import itertools
import os
import secrets
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc

PROTOS = Path(__file__).resolve().parents[2] / "proto"
FORMATS = {"INT64": "q", "FLOAT32": "f"}
PROCESS = secrets.token_hex(8)
COUNTS = itertools.count(1)


def new_request_id() -> str:
    """The server remembers ids of this form in fixed memory, which it cannot do for UUIDs."""
    return f"{time.time_ns() // 1_000_000}-{PROCESS}-{next(COUNTS)}"


def generate_stubs() -> tuple[Any, Any]:
    """Runs protoc and imports what it makes. A project would do that once, in its build."""
    with tempfile.TemporaryDirectory() as out:
        files = [f"sparseops/v1/{name}.proto" for name in ("tensor", "table", "service")]
        flags = [f"-I{PROTOS}", f"--python_out={out}", f"--grpc_python_out={out}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *files], check=True)
        Path(out, "sparseops/__init__.py").touch()  # or an installed sparseops would hide them
        sys.path.insert(0, out)
        from sparseops.v1 import service_pb2, service_pb2_grpc

    return service_pb2, service_pb2_grpc


def tensor(name: str, dtype: str, shape: list[int], values: Sequence[float]) -> dict[str, Any]:
    """The fields of a Tensor message, whose data is row-major and little-endian."""
    data = struct.pack(f"<{len(values)}{FORMATS[dtype]}", *values)
    return {"name": name, "dtype": f"DATA_TYPE_{dtype}", "shape": shape, "data": data}


def rows(matrix: Any) -> list[tuple[float, ...]]:
    return list(struct.iter_unpack(f"<{matrix.shape[1]}f", matrix.data))


def main(address: str) -> None:
    messages, services = generate_stubs()
    token = os.environ.get("SPARSEOPS_TOKEN")
    options = {"timeout": 10, "metadata": [("authorization", f"Bearer {token}")] if token else []}
    table = f"example-{secrets.token_hex(8)}"

    # gRPC would refuse a reply of over 4 MiB.
    with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel:
        server = services.SparseOpsStub(channel)
        sgd = {"name": "sgd", "settings": {"lr": {"float_value": 0.5}}}
        create = messages.CreateTableRequest(name=table, spec={"dim": 2, "optimizer": sgd})
        server.CreateTable(create, **options)

        # Two samples, with the bags [7, 9] and [9].
        features = [{"table": table, "pooling": "POOLING_SUM"}]
        batch = [tensor("keys", "INT64", [3], [7, 9, 9]), tensor("lengths", "INT64", [2], [2, 1])]
        update = messages.UpdateRequest(
            features=features,
            tensors=[*batch, tensor("grad", "FLOAT32", [2, 2], [-2, 0, 0, -2])],
            request_id=new_request_id(),
        )
        server.Update(update, **options)
        # After a timeout, send the same message again: its id makes sure that it is applied once.
        print("repeated:", server.Update(update, **options).repeated)

        reply = server.Lookup(messages.LookupRequest(features=features, tensors=batch), **options)
        print("pooled:", rows(reply.tensors[0]))

        x = tensor("x", "FLOAT32", [1, 2], [-1, 3])
        reply = server.CallOp(messages.CallOpRequest(op="relu", tensors=[x]), **options)
        print("relu:", rows(reply.tensors[0]))

        server.DropTable(messages.DropTableRequest(name=table), **options)
        try:
            server.Lookup(messages.LookupRequest(features=features, tensors=batch), **options)
        except grpc.RpcError as error:
            print("after the drop:", error.code().name)


if __name__ == "__main__":
    main(sys.argv[1])
