"""Requests in gzip and deflate, which must obey the limits as they expand."""

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton

MIB = 1 << 20
NATIVE = "/sparseops.v1.SparseOps/"
GZIP = grpc.Compression.Gzip


def send(front, path, message):
    """The text of the error, or else the first reply."""
    replies = front.channel().stream_stream(path)(iter([message]), timeout=120, compression=GZIP)
    try:
        return next(replies).decode(errors="replace")
    except grpc.RpcError as error:
        return error.details()


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
@pytest.mark.parametrize("size", [0, 3, 16_384, 500_000])
def test_tritons_client_may_compress(start, algorithm, size):
    values = np.random.default_rng(0).integers(-9, 9, size).astype(np.float32)
    x = triton.InferInput("x", [size], "FP32").set_data_from_numpy(values)
    with triton.InferenceServerClient(start().server.address) as client:
        result = client.infer("abs", [x], compression_algorithm=algorithm)
    assert np.array_equal(result.as_numpy("y"), abs(values))


def test_a_stream_may_compress(start, encode):
    front = start()
    front.connect().create_table(name := "t" * 200, 1)
    assert name in send(front, NATIVE + "Export", encode("Export", tables=[name]))


def test_no_method_expands_a_request_past_the_size_limit(start):
    front = start(max_message_size="4MiB")
    before, zeros = front.memory("VmHWM"), bytes(100 * MIB)
    for path, words in {
        NATIVE + "Update": "--max-message-size",
        NATIVE + "Lookup": "--max-message-size",
        NATIVE + "Import": "--max-message-size",
        NATIVE + "Session": "cannot go in a session",
        "/inference.GRPCInferenceService/ModelStreamInfer": "--max-message-size",
        "/grpc.health.v1.Health/Check": "probe",
        "/grpc.health.v1.Health/Watch": "probe",
    }.items():
        assert words in send(front, path, zeros), path
    assert front.memory("VmHWM") - before < 50 * MIB


def test_the_size_limit_is_that_of_the_expanded_request(start):
    front = start(max_message_size="64KiB")
    assert "--max-message-size" in send(front, NATIVE + "Lookup", bytes((64 << 10) + 1))
    assert "--max-message-size" not in send(front, NATIVE + "Lookup", bytes(64 << 10))


def test_requests_that_expand_together_stay_within_the_memory_limit(start):
    front = start(memory_limit="256MiB", threads=4)
    call, zeros = front.channel().unary_unary(NATIVE + "Lookup"), bytes(150 * MIB)
    for reply in [call.future(zeros, compression=GZIP) for _ in range(4)]:
        assert reply.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "--memory-limit" in reply.details()
    assert front.memory("VmHWM") < 256 * MIB
