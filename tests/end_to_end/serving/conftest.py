"""Tests of the server's front: tokens, TLS, limits, stopping and metrics."""

import contextlib
import os
import re
import time
import urllib.error
import urllib.request
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import sparseops as so

OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


def wait_for(condition):
    for _ in range(6000):
        if result := condition():
            return result
        time.sleep(0.01)
    raise AssertionError("it never happened")


def http_get(address, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{address}{path}", timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Front:
    """A running server, as plain gRPC and HTTP clients see it."""

    def __init__(self, server, cleanup):
        self.server = server
        self._cleanup = cleanup

    def connect(self, **options):
        return so.connect(self.server.address, **options)

    def channel(self, credentials=None):
        if credentials is None:
            channel = grpc.insecure_channel(self.server.address, OPTIONS)
        else:
            channel = grpc.secure_channel(self.server.address, credentials, OPTIONS)
        return self._cleanup.enter_context(channel)

    def get(self, path):
        return http_get(self.server.metrics_address, path)

    def figure(self, name, **labels):
        """The sum of the series that have these labels."""
        series = re.findall(rf"^sparseops_{name}({{.*}})? (\S+)$", self.get("/metrics")[1], re.M)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        values = [float(value) for found, value in series if all(w in found for w in wanted)]
        assert values, (name, labels)
        return sum(values)

    def memory(self, field):
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) << 10

    def send_signal(self, signal, outcome):
        """Returns the next line of the log that has `outcome`."""

        def lines():
            return [line for line in self.server.log.splitlines() if outcome in line]

        before = len(lines())
        os.kill(self.server.pid, signal)
        return wait_for(lambda: lines()[before:])[0]


@pytest.fixture(name="wait_for")
def wait_for_fixture():
    return wait_for


@pytest.fixture(name="http_get")
def http_get_fixture():
    return http_get


@pytest.fixture
def start():
    """Starts a server with these flags. Whatever the test does to it, it must stop cleanly."""
    with contextlib.ExitStack() as cleanup:

        def stop(server, exit_code):
            assert server.stop() == exit_code, server.log

        def start(exit_code=0, **flags):
            usual = {"ephemeral": True, "device": "cpu", "metrics_listen": "127.0.0.1:0"}
            server = so.serve(**usual | flags)
            cleanup.callback(stop, server, exit_code)
            return Front(server, cleanup)

        yield start


@pytest.fixture(scope="session")
def pool():
    """The descriptors of every service."""
    with (
        so.serve(ephemeral=True, device="cpu") as server,
        grpc.insecure_channel(server.address, OPTIONS) as channel,
    ):
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = descriptor_pool.DescriptorPool(database)
        return pool, [pool.FindServiceByName(name) for name in database.get_services()]


@pytest.fixture
def encode(pool):
    """Encodes a request of sparseops.v1, with NumPy arrays for its tensors."""

    def encode(kind, tensors=None, **fields):
        if tensors:
            fields["tensors"] = [
                {"name": n, "dtype": f"DATA_TYPE_{a.dtype}".upper(), "shape": a.shape}
                | {"data": a.tobytes()}
                for n, a in tensors.items()
            ]
        descriptor = pool[0].FindMessageTypeByName(f"sparseops.v1.{kind}Request")
        return message_factory.GetMessageClass(descriptor)(**fields).SerializeToString()

    return encode
