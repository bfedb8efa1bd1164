"""The server through grpcurl and Triton's perf_analyzer, where those are on the PATH."""

import base64
import itertools
import json
import re
import shutil
import struct
import subprocess

import pytest

import sparseops as so

KSERVE = "inference.GRPCInferenceService"
NATIVE = "sparseops.v1.SparseOps"


@pytest.fixture(scope="module")
def server():
    with so.serve(ephemeral=True, allow_shared_memory=True) as server:
        yield server


def run(tool, *arguments):
    if shutil.which(tool) is None:
        pytest.skip(f"{tool} is not installed")
    result = subprocess.run([tool, *arguments], capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_grpcurl_lists_and_calls_both_protocols(server, table):
    def call(method, **request):
        return json.loads(
            run("grpcurl", "-plaintext", "-d", json.dumps(request), server.address, method)
        )

    assert {KSERVE, NATIVE} <= set(run("grpcurl", "-plaintext", server.address, "list").split())
    assert "ModelStreamInfer" in run("grpcurl", "-plaintext", server.address, "describe", KSERVE)

    row = base64.b64encode(struct.pack("<2f", 3, -4)).decode()
    keys = {"name": "keys", "datatype": "INT64", "shape": [1], "contents": {"int64_contents": [1]}}
    request = {"model_name": "table.w", "inputs": [keys]}
    assert call(f"{KSERVE}/ModelInfer", **request)["raw_output_contents"] == [row]
    reply = call(f"{KSERVE}/ModelStreamInfer", **request)
    assert reply["infer_response"]["raw_output_contents"] == [row]

    data = base64.b64encode(struct.pack("<q", 1)).decode()
    keys = {"name": "keys", "dtype": "DATA_TYPE_INT64", "shape": [1], "data": data}
    reply = call(f"{NATIVE}/Lookup", features=[{"table": table}], tensors=[keys])
    assert reply["tensors"][0]["data"] == row


BAGS = {"keys": {"content": [0, 1, 3], "shape": [3]}, "lengths": {"content": [2, 1], "shape": [2]}}
ADD = "-m add --shape a:8,4 --shape b:4 --request-parameter alpha:0.5:string"
RANDOM_KEYS = "-m bags.keyed --shape keys:32,10 --request-parameter pooling:mean:string"
LOADS = {
    "op": (ADD, None),
    "random keys": (RANDOM_KEYS, None),
    "table": ("-m table.w", BAGS),
    "op with optional inputs": (
        "-m embedding_bag --shape weight:2,1 --shape indices:1,2",
        {"weight": [1.0, 2.0], "indices": [0, 1]},
    ),
}


@pytest.mark.parametrize(
    ("load", "mode"),
    [
        *itertools.product(LOADS, ["", "--streaming"]),
        # It refuses shared memory for a model with optional inputs.
        *itertools.product(["op", "random keys"], ["--shared-memory system"]),
    ],
)
def test_perf_analyzer(server, client, table, tmp_path, load, mode):
    client.create_table("keyed", dim=16)
    flags, data = LOADS[load]
    flags = [*flags.split(), *mode.split(), "-i", "grpc", "-u", server.address]
    if data:
        (tmp_path / "data.json").write_text(json.dumps({"data": [data]}))
        flags += ["--input-data", tmp_path / "data.json"]
    # Three short windows, however much they differ.
    flags += ["--measurement-interval=100", "--stability-percentage=999", "--max-trials=10"]

    output = run("perf_analyzer", *flags)

    assert int(re.search(r"Successful request count: (\d+)", output)[1]) > 0
