"""The server as seen by grpcio's standard clients, with nothing of ours."""

import struct

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

SERVICE = "sparseops.v1.SparseOps"


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


@pytest.fixture
def call(channel):
    """Calls a method with messages that are built from what reflection says."""
    pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))

    def call(name, compression=None, /, **fields):
        method = pool.FindServiceByName(SERVICE).methods_by_name[name]
        request = message_factory.GetMessageClass(method.input_type)(**fields)
        send = channel.unary_unary(f"/{SERVICE}/{name}")
        reply = send(request.SerializeToString(), timeout=60, compression=compression)
        return message_factory.GetMessageClass(method.output_type).FromString(reply)

    return call


def ints(name, *values):
    data = struct.pack(f"<{len(values)}q", *values)
    return {"name": name, "dtype": "DATA_TYPE_INT64", "shape": [len(values)], "data": data}


def failure(function, *arguments, **keywords):
    with pytest.raises(grpc.RpcError) as caught:
        function(*arguments, **keywords)
    return f"{caught.value.code().name} {caught.value.details()}"


def test_health(channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    for service in ("", SERVICE):
        reply = check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
    assert failure(check, health_pb2.HealthCheckRequest(service="other")).startswith("NOT_FOUND")


def test_reflection_describes_every_service_it_lists(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    services = database.get_services()
    assert {SERVICE, "grpc.health.v1.Health"} <= set(services)
    pool = descriptor_pool.DescriptorPool(database)
    assert all(pool.FindServiceByName(service).methods for service in services)


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_plain_protobuf_trains_a_table(call, compression):
    optimizer = {"name": "sgd", "settings": {"lr": {"int_value": 2}}}
    call("CreateTable", name="t", spec={"dim": 1, "optimizer": optimizer})
    batch = [ints("keys", *[5] * 1000), ints("lengths", 1000)]
    grad = {"name": "grad", "dtype": "DATA_TYPE_FLOAT32", "shape": [1, 1]}
    grad["data"] = struct.pack("<f", 1)
    for _ in range(2):  # changes without a request id are all applied
        call("Update", compression, features=[{"table": "t"}], tensors=[*batch, grad])
    [output] = call("Lookup", compression, features=[{"table": "t"}], tensors=batch).tensors
    assert (output.name, output.shape) == ("output", [1, 1])
    assert struct.unpack("<f", output.data) == (-4e6,)


KEYS = ints("keys", 0, 1, 2)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tensors": [KEYS | {"data": bytes(12)}]}, ["'keys'", "int64", "[3]", "24", "12"]),
        ({"tensors": [KEYS | {"shape": [-1]}]}, ["'keys'", "[-1]"]),
        ({"tensors": [KEYS | {"dtype": 99}]}, ["'keys'", "99"]),
        ({"tensors": [KEYS | {"dtype": "DATA_TYPE_FLOAT64"}]}, ["keys", "float64"]),
        ({"tensors": []}, ["keys"]),
        ({"tensors": [KEYS, KEYS]}, ["keys"]),
        ({"tensors": [KEYS, ints("length", 3)]}, ["'length'"]),
        ({"features": [{"table": "w", "pooling": 99}]}, ["pooling", "99"]),
        ({"missing": 99}, ["missing", "99"]),
    ],
)
def test_a_bad_field_is_named(call, table, fields, words):
    text = failure(call, "Lookup", **{"features": [{"table": table}], "tensors": [KEYS]} | fields)
    assert [word for word in ["INVALID_ARGUMENT", *words] if word not in text] == []


def test_requests_that_are_no_requests(channel):
    lookup = f"/{SERVICE}/Lookup"
    assert failure(channel.unary_unary(lookup), b"\x7a\xff").startswith("INVALID_ARGUMENT")
    assert failure(channel.unary_unary(lookup), b"").startswith("INVALID_ARGUMENT")
    assert not failure(channel.stream_unary(lookup), iter([]), timeout=60).startswith("DEADLINE")
    unknown = channel.unary_unary(f"/{SERVICE}/Other")
    assert failure(unknown, b"", timeout=60).startswith("UNIMPLEMENTED")
