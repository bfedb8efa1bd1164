"""The Open Inference Protocol, through Triton's own client and its stubs."""

import queue
import struct

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
from test_cases import CASES, TOLERANCES, array
from tritonclient.grpc import service_pb2 as wire
from tritonclient.grpc import service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import sparseops as so

NO_PROXY = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]


@pytest.fixture(scope="module")
def server():
    """One back end is enough for a layer above the engine."""
    with so.serve(ephemeral=True) as server:
        yield server
        assert server.stop() == 0, server.log


def connect(server):
    return triton.InferenceServerClient(server.address, channel_args=NO_PROXY)


@pytest.fixture(scope="module")
def kserve(server):
    with connect(server) as kserve:
        yield kserve


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address, NO_PROXY) as channel:
        yield channel


@pytest.fixture
def send(channel):
    """Sends a ModelInferRequest with exactly these fields."""
    stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
    return lambda model, *inputs, **fields: stub.ModelInfer(
        wire.ModelInferRequest(model_name=model, inputs=inputs, **fields), timeout=60
    )


def inputs(**arrays):
    def one(name, value):
        given = triton.InferInput(name, value.shape, np_to_triton_dtype(value.dtype))
        return given.set_data_from_numpy(value)

    return [one(name, np.asarray(value)) for name, value in arrays.items()]


def outputs(result):
    return [result.as_numpy(output.name) for output in result.get_response().outputs]


def infer(kserve, model, parameters=None, **arrays):
    return outputs(kserve.infer(model, inputs(**arrays), parameters=parameters))


def typed(name, datatype, shape, **contents):
    return {"name": name, "datatype": datatype, "shape": shape, "contents": contents or None}


def failure(function, *arguments, **keywords):
    with pytest.raises((InferenceServerException, grpc.RpcError)) as caught:
        function(*arguments, **keywords)
    error = caught.value
    if isinstance(error, grpc.RpcError):
        return f"{error.code().name} {error.details()}"
    return f"{error.status().removeprefix('StatusCode.')} {error.message()}"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(kserve, case):
    arrays = {name: array(tensor) for name, tensor in case["inputs"].items()}
    if "error" in case:
        text = failure(infer, kserve, case["op"], case["attrs"], **arrays)
        assert text.startswith("INVALID_ARGUMENT")
        assert all(word in text for word in case["error"]), text
        return
    results = infer(kserve, case["op"], case["attrs"], **arrays)
    for result, expected in zip(results, case["outputs"], strict=True):
        if tolerance := TOLERANCES.get(expected["dtype"]):
            np.testing.assert_allclose(result, array(expected), tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(result, array(expected), strict=True)


# Inputs for the ops that tests/cases never calls with the datatypes of their metadata.
PROBES = {
    "cast": ({"x": [1]}, {"to": "float32"}),
    "cumsum": ({"x": [1]}, {"kind": "inclusive"}),
    "dequantize_rowwise": ({"x": [[0] * 9]}, {}),
    "dense_to_jagged": ({"dense": [[1]], "x_offsets": [0, 1]}, {}),
    "jagged_to_padded_dense": ({"values": [1], "offsets": [0, 1]}, {"max_lengths": 1}),
    "permute_2d_sparse_data": (
        {"permute": [0], "lengths": [[1]], "values": [1], "weights": [1]},
        {},
    ),
    "reshape": ({"x": [1], "shape": [1]}, {}),
    "sparse_apply_rowwise_adagrad": (
        {"var": [[1]], "accum": [1], "grad": [[1]], "indices": [0]},
        {"lr": 1},
    ),
    "top_k": ({"x": [1]}, {"k": 1}),
}


def test_each_op_gives_the_datatypes_of_its_metadata(kserve):
    examples = {
        case["op"]: ({name: array(t) for name, t in case["inputs"].items()}, case["attrs"])
        for case in CASES
        if "outputs" in case
    } | PROBES
    names = [model.name for model in kserve.get_model_repository_index().models]
    assert set(examples) < set(names)
    for name in names:
        metadata, config = kserve.get_model_metadata(name), kserve.get_model_config(name).config
        for tensors, settings in (metadata.inputs, config.input), (metadata.outputs, config.output):
            assert [(t.name, f"TYPE_{t.datatype}") for t in tensors] == [
                (s.name, triton.model_config_pb2.DataType.Name(s.data_type)) for s in settings
            ]
        required = {given.name: [1, 1] for given in config.input if not given.optional}
        values, parameters = examples.get(name, (required, {}))
        arrays = {
            given.name: np.asarray(values[given.name], triton.triton_to_np_dtype(given.datatype))
            for given in metadata.inputs
            if given.name in values
        }
        results = kserve.infer(name, inputs(**arrays), parameters=parameters).get_response().outputs
        promised = [(output.name, output.datatype) for output in metadata.outputs]
        assert [(r.name, r.datatype) for r in results] == promised[: len(results)], name


def test_health_and_discovery(kserve, table):
    assert kserve.is_server_live()
    assert kserve.is_server_ready()
    assert kserve.get_server_metadata().name == "sparseops"
    assert kserve.is_model_ready("table.w", "1")
    assert not kserve.is_model_ready("table.x")
    assert "table.w" in [model.name for model in kserve.get_model_repository_index().models]
    config = kserve.get_model_config("table.w").config
    assert [(i.name, i.optional) for i in config.input] == [
        ("keys", False),
        ("lengths", True),
        ("weights", True),
    ]
    assert kserve.get_model_metadata("table.w").outputs[0].shape == [-1, 2]
    assert [(i.name, i.shape) for i in kserve.get_model_metadata("bags.w").inputs] == [
        ("keys", [-1, -1])
    ]
    assert "table.NAME" in failure(kserve.get_model_metadata, "w")
    assert failure(kserve.get_model_config, "add", "2").startswith("NOT_FOUND")
    assert failure(infer, kserve, "table.x", keys=[1]).startswith("NOT_FOUND")


@pytest.mark.parametrize("pooling", ["sum", "mean", "sqrtn", "max"])
def test_a_table_pools_as_the_native_call_does(kserve, client, table, pooling):
    keys = np.array([[0, 3, 1], [2, 2, 0]])
    given = {} if pooling == "max" else {"weights": np.float32([[1, 2, 3], [4, 5, 6]])}
    flat = {name: value.ravel() for name, value in given.items()}
    expected = client.lookup(table, keys.ravel(), [3, 3], pooling, padding_key=1, **flat)
    parameters = {"pooling": pooling, "padding_key": 1}
    for arrays in {"keys": keys, **given}, {"keys": keys.ravel(), "lengths": [3, 3], **flat}:
        np.testing.assert_array_equal(infer(kserve, "table.w", parameters, **arrays), [expected])


def test_a_table_gives_rows(kserve, client, table, w):
    np.testing.assert_array_equal(infer(kserve, "table.w", keys=np.int32([3, 0])), [w[[3, 0]]])
    keys = np.array([[0, 3, 1], [2, 2, 0]])
    (rows,) = infer(kserve, "table.w", {"pooling": "none", "dtype": "float16"}, keys=keys)
    np.testing.assert_array_equal(rows, np.float16(w[keys]), strict=True)
    np.testing.assert_array_equal(infer(kserve, "table.w", keys=keys[:, :0]), np.zeros((1, 2, 2)))

    client.create_table("k", dim=1, init=so.Uniform(1, 2))
    client.write("k", [2**64 - 1], [[5]])
    (rows,) = infer(kserve, "table.k", {"missing": "zeros"}, keys=np.uint64([2**64 - 1, 3]))
    assert rows.tolist() == [[5], [0]]
    assert "3" in failure(infer, kserve, "table.k", {"missing": "error"}, keys=[3])


@pytest.mark.parametrize(
    ("arrays", "parameters", "words"),
    [
        ({"keys": [4]}, {}, "keys[0] = 4 is not in [0, 4)"),
        ({"keys": [[[0]]]}, {}, "must be [n] or [B, L]"),
        ({"keys": [[0]], "lengths": [1]}, {}, "must be 1-D"),
        ({"keys": [[0, 1]], "weights": np.float32([[1], [1]])}, {}, "weights has shape [2, 1]"),
        ({"keys": np.zeros((2**40, 0), np.int64)}, {}, "empty bags"),
        ({"ids": [0]}, {}, "ids"),
        ({"keys": [0]}, {"pooling": "median"}, "one of sum, mean"),
        ({"keys": np.array([b"a"], object)}, {}, "BYTES"),
    ],
)
def test_a_bad_lookup_is_refused(kserve, table, arrays, parameters, words):
    text = failure(infer, kserve, "table.w", parameters, **arrays)
    assert text.startswith("INVALID_ARGUMENT table.w: ")
    assert words in text


def test_a_shard_serves_ops_but_no_tables():
    with so.serve(ephemeral=True, shard="1/2") as server, connect(server) as kserve:
        with grpc.insecure_channel(server.address, NO_PROXY) as channel:
            create = channel.unary_unary("/sparseops.v1.SparseOps/CreateTable")
            request = b"\x0a\x01t\x12\x02\x08\x02"  # name "t", dim 2
            create(request, metadata=[("sparseops-shard", "1/2")], timeout=60)
        text = failure(infer, kserve, "table.t", keys=[[1, 2]])
        assert text.startswith("FAILED_PRECONDITION")
        assert "shard 1/2" in text
        assert not kserve.is_model_ready("table.t")
        states = {model.name: model.state for model in kserve.get_model_repository_index().models}
        assert (states["table.t"], states["add"]) == ("UNAVAILABLE", "READY")
        assert infer(kserve, "add", a=[1], b=[2]) == [3]


def test_large_tensors_survive_being_sliced(kserve, rng):
    a, b = rng.standard_normal((2, 1_500_001), np.float32)
    np.testing.assert_array_equal(infer(kserve, "add", a=a, b=b), [a + b])


def test_outputs_are_chosen_by_name_and_the_id_comes_back(kserve):
    def ask(*names):
        wanted = [triton.InferRequestedOutput(name) for name in names]
        return kserve.infer("unique", inputs(x=[7, 7, 2]), outputs=wanted, request_id="r1")

    result = ask("counts", "values")
    assert [output.tolist() for output in outputs(result)] == [[2, 1], [7, 2]]
    assert result.get_response().id == "r1"
    assert "known: values, inverse, counts" in failure(ask, "y")
    assert "twice" in failure(ask, "counts", "counts")


def test_parameters(kserve):
    given = inputs(a=[1.0], b=[2.0])
    by_triton = {"priority": 1, "timeout": 10**7, "sequence_id": 3, "sequence_start": True}
    result = kserve.infer("add", given, parameters={"alpha": "0.5"}, **by_triton)
    assert outputs(result) == [2]
    parameters = result.get_response().parameters
    assert parameters["device"].string_param == "cpu"
    assert "alpha" in failure(kserve.infer, "add", given, parameters={"alpha": "half"})
    assert "tpu" in failure(kserve.infer, "add", given, parameters={"device": "tpu"})


def test_an_unknown_parameter_is_refused(kserve, send, table):
    text = failure(infer, kserve, "table.w", {"mode": "mean"}, keys=[[0, 1]])
    assert text.startswith("INVALID_ARGUMENT table.w: unknown parameter 'mode'; known: pooling, ")
    assert "known: alpha, device" in failure(infer, kserve, "add", {"alfa": 3}, a=[1], b=[1])

    x = typed("x", "INT32", [], int_contents=[5])
    for name in "scale", "shared_memory_offset":
        extra = {"parameters": {name: {"int64_param": 1}}}
        assert f"parameter '{name}'" in failure(send, "neg", x | extra)
        assert f"parameter '{name}'" in failure(send, "neg", x, outputs=[{"name": "y"} | extra])
    always = {"triton_enable_empty_final_response": {"bool_param": False}}
    assert send("neg", x, parameters=always).raw_output_contents == [struct.pack("<i", -5)]


def test_an_output_that_these_inputs_do_not_give_is_refused(kserve):
    def ask(*names):
        given = inputs(permute=[0], lengths=[[1]], values=[1])
        wanted = [triton.InferRequestedOutput(f"permuted_{name}") for name in names]
        return kserve.infer("permute_2d_sparse_data", given, outputs=wanted)

    assert "no output permuted_weights" in failure(ask, "values", "weights")
    assert len(outputs(ask("lengths", "values", "weights"))) == 2  # as perf_analyzer asks


def test_a_tables_model_has_the_tables_version(kserve, client, table, w):
    def ask(version):
        return kserve.infer("table.w", inputs(keys=[0]), model_version=version)

    assert ask("1").get_response().model_version == "1"
    client.import_table(table, -w, replace=True)
    assert failure(ask, "1") == "NOT_FOUND model 'table.w' has no version '1'; it is at version 2"
    for version in "", "2":
        result = ask(version)
        assert result.get_response().model_version == "2"
        assert result.as_numpy("output").tolist() == [[-1, -2]]
    assert [kserve.is_model_ready("bags.w", version) for version in "12"] == [False, True]
    assert kserve.get_model_metadata("table.w").versions == ["2"]
    assert kserve.get_inference_statistics("table.w").model_stats[0].version == "2"
    versions = {model.name: model.version for model in kserve.get_model_repository_index().models}
    assert (versions["table.w"], versions["add"]) == ("2", "1")


@pytest.mark.parametrize("raw", [True, False])
def test_an_empty_input_between_two_others(send, w, raw):
    described = [("weight", "FP32", [4, 2]), ("indices", "INT64", [0]), ("offsets", "INT64", [2])]
    contents = [{"fp32_contents": w.ravel()}, {}, {"int64_contents": [0, 0]}]
    reply = send(
        "embedding_bag",
        *[typed(*d, **({} if raw else c)) for d, c in zip(described, contents, strict=True)],
        raw_input_contents=[w.tobytes(), b"", bytes(16)] if raw else [],
    )
    assert (reply.outputs[0].shape, reply.raw_output_contents) == ([2, 2], [bytes(16)])


def test_empty_outputs_keep_their_entries_and_a_scalar_has_one_element(send):
    assert send("unique", typed("x", "INT64", [0])).raw_output_contents == [b"", b"", b""]
    reply = send("neg", typed("x", "INT32", [], int_contents=[5]))
    assert (reply.outputs[0].shape, reply.raw_output_contents) == ([], [struct.pack("<i", -5)])


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(
    ("dtype", "field", "values", "result"),
    [
        (np.bool_, "bool_contents", [True, False], np.bool_),
        (np.uint8, "uint_contents", [0, 255], np.uint8),
        (np.uint16, "uint_contents", [1, 65535], np.int32),
        (np.uint32, "uint_contents", [1, 4_000_000_000], np.int64),
        (np.uint64, "uint64_contents", [1, 2**63 - 1], np.int64),
        (np.int8, "int_contents", [-128, 127], np.int32),
        (np.int16, "int_contents", [-32768, 32767], np.int32),
        (np.int32, "int_contents", [-(2**31), 1], np.int32),
        (np.int64, "int64_contents", [-(2**63), 1], np.int64),
        (np.float32, "fp32_contents", [-0.5, 1], np.float32),
        (np.float64, "fp64_contents", [0.1, 1], np.float64),
    ],
)
def test_every_datatype_keeps_its_values(send, dtype, field, values, result, raw):
    datatype = np_to_triton_dtype(np.dtype(dtype))
    if raw:
        given = [typed("a", datatype, [2]), typed("b", datatype, [])]
        data = [dtype(values).tobytes(), dtype(0).tobytes()]
    else:
        given = [typed("a", datatype, [2], **{field: values})]
        given.append(typed("b", datatype, [], **{field: [dtype(0).item()]}))
        data = []
    reply = send("add", *given, raw_input_contents=data)
    assert reply.outputs[0].datatype == np_to_triton_dtype(np.dtype(result))
    assert np.frombuffer(reply.raw_output_contents[0], result).tolist() == values


def test_bfloat16(send):
    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    reply = send("neg", typed("x", "BF16", [2]), raw_input_contents=[x.tobytes()])
    assert (reply.outputs[0].datatype, reply.raw_output_contents) == ("BF16", [(-x).tobytes()])


@pytest.mark.parametrize(
    ("given", "raw", "words"),
    [
        ([typed("x", "INT64", [3])], [bytes(12)], "INT64 of shape [3] takes 24 bytes, but 12"),
        ([typed("x", "INT64", [1])] * 2, [bytes(8)], "2 inputs, but raw_input_contents has 1"),
        ([typed("x", "INT64", [-1])], [b""], "-1"),
        ([typed("x", "INT64", [2**62, 4])], [b""], str(2**62)),
        ([typed("x", "INT64", [1] * 9)], [bytes(8)], "8 dims"),
        ([typed("x", "FLOAT", [1])], [bytes(4)], "is not one of BOOL"),
        ([typed("x", "FP32", [1], fp32_contents=[1])], [bytes(4)], "has contents, but"),
        ([typed("x", "FP32", [2], fp32_contents=[1])], [], "2 values in fp32_contents, but 1"),
        ([typed("x", "INT64", [1], int_contents=[1])], [], "1 in other fields"),
        ([typed("x", "FP16", [1], fp32_contents=[1])], [], "takes raw_input_contents"),
        ([typed("x", "UINT8", [2], uint_contents=[1, 256])], [], "element 1 = 256"),
        ([typed("x", "UINT64", [1], uint64_contents=[2**63])], [], "does not fit in an int64"),
        ([typed("x", "FP64", [2**19], fp64_contents=[1] * 2**19)], [], "send large tensors raw"),
        ([], [b""] * 70_000, "more than 65536"),
    ],
)
def test_bad_contents_are_refused(send, given, raw, words):
    text = failure(send, "neg", *given, raw_input_contents=raw)
    assert text.startswith("INVALID_ARGUMENT")
    assert words in text
    if len(given) == 1 and "large" not in words:
        assert "neg: input 'x'" in text


def test_a_cut_off_request_is_refused_wherever_it_ends(channel):
    request = wire.ModelInferRequest(
        model_name="neg", inputs=[typed("x", "INT32", [2])], raw_input_contents=[bytes(8)]
    ).SerializeToString()
    call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    assert call(request, timeout=60)
    for size in range(len(request)):
        assert failure(call, request[:size], timeout=60).startswith(("INVALID", "NOT_FOUND"))


def test_extensions_that_would_change_the_meaning_are_refused(kserve):
    text = failure(kserve.register_cuda_shared_memory, "r", b"AAAA", 0, 8)
    assert text.startswith("UNIMPLEMENTED CUDA shared memory")
    kserve.unregister_cuda_shared_memory()
    classes = triton.InferRequestedOutput("y", class_count=1)
    assert "classification" in failure(kserve.infer, "neg", inputs(x=[1]), outputs=[classes])


def test_shared_memory_is_off_by_default(kserve):
    assert "system_shared_memory" not in kserve.get_server_metadata().extensions
    shared = triton.InferInput("x", [1], "INT64").set_shared_memory("r", 8)
    output = triton.InferRequestedOutput("y")
    output.set_shared_memory("r", 8)
    for text in (
        failure(kserve.register_system_shared_memory, "r", "/r", 8),
        failure(kserve.get_system_shared_memory_status),
        failure(kserve.infer, "neg", [shared]),
        failure(kserve.infer, "neg", inputs(x=[1]), outputs=[output]),
    ):
        assert text.startswith("UNIMPLEMENTED")
        assert "--allow-shared-memory" in text
    kserve.unregister_system_shared_memory()


def streamed(kserve, requests, **options):
    """Sends (model, inputs) pairs on one stream, and gives a (result, error) for each."""
    replies = queue.Queue()
    kserve.start_stream(lambda result, error: replies.put((result, error)), **options)
    try:
        for number, (model, given) in enumerate(requests):
            kserve.async_stream_infer(model, given, request_id=str(number))
        return [replies.get(timeout=60) for _ in requests]
    finally:
        kserve.stop_stream()


def test_a_stream_answers_in_order_and_outlives_an_error(kserve, channel, table, w):
    large = np.arange(100_000)
    first, bad, last = streamed(
        kserve,
        [("neg", inputs(x=large)), ("table.w", inputs(keys=[9])), ("table.w", inputs(keys=[1]))],
    )
    np.testing.assert_array_equal(outputs(first[0]), [-large])
    assert "INVALID_ARGUMENT: table.w" in bad[1].message()
    np.testing.assert_array_equal(outputs(last[0]), [w[[1]]])
    assert last[0].get_response().id == "2"
    assert last[0].get_response().parameters["triton_final_response"].bool_param

    stream = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer
    (reply,) = stream(iter([wire.ModelInferRequest(model_name="none", id="r7")]), timeout=60)
    assert (reply.infer_response.id, reply.error_message[:9]) == ("r7", "NOT_FOUND")


def test_a_streams_errors_are_valid_text_whatever_the_request_held(channel):
    stream = channel.stream_stream(
        "/inference.GRPCInferenceService/ModelStreamInfer",
        response_deserializer=wire.ModelStreamInferResponse.FromString,
    )
    names = ["a" * shift + "\N{GRINNING FACE}" * 100 for shift in range(4)]  # too long to quote
    requests = [wire.ModelInferRequest(model_name=name).SerializeToString() for name in names]
    bad_id = wire.ModelInferRequest(id="??").SerializeToString().replace(b"??", b"\xdb\xdb")
    replies = stream(iter([*requests, bad_id]), timeout=60)
    codes = [reply.error_message.partition(":")[0] for reply in replies]
    assert codes == ["NOT_FOUND"] * 4 + ["INVALID_ARGUMENT"]


def test_statistics_count_each_models_calls(kserve, client):
    client.create_table("counted", dim=1, rows=1)
    for _ in range(3):
        infer(kserve, "table.counted", keys=[0])
    failure(infer, kserve, "table.counted", keys=[1])
    (model,) = kserve.get_inference_statistics("table.counted").model_stats
    times = model.inference_stats
    assert (model.version, model.inference_count) == ("1", 3)
    assert (times.success.count, times.queue.count, times.fail.count) == (3, 3, 1)
    assert 0 < times.compute_infer.ns < times.success.ns
    assert model in kserve.get_inference_statistics().model_stats
    assert failure(kserve.get_inference_statistics, "none").startswith("NOT_FOUND")


def test_every_call_but_the_probes_needs_a_token(tmp_path):
    (tmp_path / "tokens").write_text("read a-token-for-reading\n")
    good, bad = ({"authorization": f"Bearer {token}"} for token in ("a-token-for-reading", "x"))
    with (
        so.serve(ephemeral=True, token_file=tmp_path / "tokens") as server,
        connect(server) as kserve,
        grpc.insecure_channel(server.address, NO_PROXY) as channel,
    ):
        assert kserve.is_server_live()
        assert kserve.is_server_ready()
        for method in wire.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods:
            if method.name not in ("ServerLive", "ServerReady", "ModelStreamInfer"):
                call = channel.unary_unary(f"/inference.GRPCInferenceService/{method.name}")
                text = failure(call, b"", timeout=60)
                assert text.startswith(("UNAUTHENTICATED", "UNIMPLEMENTED")), method.name

        given = inputs(x=[1])
        for headers in None, bad:
            assert failure(kserve.infer, "neg", given, headers=headers).startswith("UNAUTH")
            stream = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer
            metadata = list((headers or {}).items())
            replies = stream(iter([wire.ModelInferRequest()]), metadata=metadata, timeout=60)
            assert failure(list, replies).startswith("UNAUTHENTICATED")
        assert outputs(kserve.infer("neg", given, headers=good)) == [-1]
        ((result, _),) = streamed(kserve, [("neg", given)], headers=good)
        assert outputs(result) == [-1]
