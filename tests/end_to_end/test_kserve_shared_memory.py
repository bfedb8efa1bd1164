"""Triton's system shared memory extension, through its own client."""

import contextlib
import os
import queue
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.utils.shared_memory as shm
from test_kserve import NO_PROXY, connect, failure, inputs, streamed
from tritonclient.grpc import service_pb2 as wire
from tritonclient.grpc import service_pb2_grpc

import sparseops as so


@pytest.fixture(scope="module")
def server():
    with so.serve(ephemeral=True, allow_shared_memory=True, max_message_size="4MiB") as server:
        yield server
        assert server.stop() == 0, server.log


@pytest.fixture
def kserve(server):
    with connect(server) as kserve:
        yield kserve
        kserve.unregister_system_shared_memory()


@pytest.fixture
def new_path():
    """Unused names in the folder of shared-memory objects."""
    paths = []

    def new_path(prefix=""):
        paths.append(Path("/dev/shm", f"{prefix}sparseops-test-{uuid.uuid4().hex}"))
        return paths[-1]

    yield new_path
    for path in paths:
        path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)


@pytest.fixture
def region(kserve, new_path):
    """Registers a new object with these bytes, or this many zeros, and gives its path."""

    def region(name, contents, client=kserve, **options):
        path = new_path()
        path.write_bytes(bytes(contents))
        client.register_system_shared_memory(name, f"/{path.name}", path.stat().st_size, **options)
        return path

    return region


def shared_input(name, count, region, offset=0, datatype="INT64", size=8):
    given = triton.InferInput(name, [count], datatype)
    return given.set_shared_memory(region, count * size, offset)


def shared_output(name, size, region, offset=0):
    output = triton.InferRequestedOutput(name)
    output.set_shared_memory(region, size, offset)
    return output


def negate(kserve, count, region, offset=0, **options):
    given = shared_input("x", count, region, offset)
    return kserve.infer("neg", [given], **options).as_numpy("y").tolist()


def test_a_lookup_with_tritons_own_helpers(kserve, table, w, new_path):
    assert "system_shared_memory" in kserve.get_server_metadata().extensions
    key = f"/{new_path().name}"
    handle = shm.create_shared_memory_region("io", key, 64)
    shm.set_shared_memory_region(handle, [np.int64([0, 1, 3])])
    kserve.register_system_shared_memory("io", key, 64)

    # The raw entry of `lengths` is the first, though its input is the second.
    given = [shared_input("keys", 3, "io"), *inputs(lengths=[2, 1])]
    result = kserve.infer("table.w", given, outputs=[shared_output("output", 32, "io", 32)])

    assert result.get_output("output").shape == [2, 2]
    assert result.get_response().raw_output_contents == [b""]
    rows = shm.get_contents_as_numpy(handle, np.float32, [2, 2], offset=32).copy()
    np.testing.assert_array_equal(rows, [w[0] + w[1], w[3]])
    shm.destroy_shared_memory_region(handle)


def test_offsets_of_the_region_and_the_tensor_add_up(kserve, new_path):
    path = new_path()
    path.write_bytes(b"abc" + np.int64([1, 2, 3, 4, 5]).tobytes())
    kserve.register_system_shared_memory("r", path.name, 32, offset=3)

    kserve.infer("neg", [shared_input("x", 1, "r", 8)], outputs=[shared_output("y", 16, "r", 16)])

    assert path.read_bytes() == b"abc" + np.int64([1, 2, -2, 4, 5]).tobytes()


def test_narrow_empty_and_streamed_inputs(kserve, region):
    region("r", np.int16([3, -4]))
    narrow = shared_input("x", 2, "r", datatype="INT16", size=2)
    requests = [[narrow], [shared_input("x", 1, "r")], [shared_input("x", 0, "r", 4)]]

    first, second, third = streamed(kserve, [("neg", given) for given in requests])

    assert first[0].as_numpy("y").tolist() == [-3, 4]
    assert "8 bytes at offset 0 do not fit in its 4 bytes" in second[1].message()
    assert third[0].as_numpy("y").tolist() == []


def test_no_output_is_written_unless_all_fit(kserve, region):
    path = region("r", 64)
    wanted = [
        shared_output("values", 16, "r"),
        triton.InferRequestedOutput("inverse"),
        shared_output("counts", 15, "r", 16),
    ]
    text = failure(kserve.infer, "unique", inputs(x=[7, 9, 7]), outputs=wanted)
    assert text == (
        "INVALID_ARGUMENT unique: output 'counts': it has 16 bytes, but "
        "shared_memory_byte_size is 15"
    )
    assert path.read_bytes() == bytes(64)

    wanted[2] = shared_output("counts", 16, "r", 16)
    result = kserve.infer("unique", inputs(x=[7, 9, 7]), outputs=wanted)
    assert result.as_numpy("inverse").tolist() == [0, 1, 0]
    assert np.fromfile(path, np.int64).tolist() == [7, 9, 2, 1, 0, 0, 0, 0]


def test_status_and_unregistering(kserve, region):
    path = region("a", 8)
    region("b", 16)
    assert set(kserve.get_system_shared_memory_status().regions) == {"a", "b"}
    (status,) = kserve.get_system_shared_memory_status("a").regions.values()
    assert (status.name, status.key, status.byte_size) == ("a", f"/{path.name}", 8)
    assert failure(region, "a", 8).startswith("ALREADY_EXISTS")
    for name in "", "x" * 256:
        assert "1 to 255 bytes" in failure(region, name, 8)

    kserve.unregister_system_shared_memory("a")
    kserve.unregister_system_shared_memory("a")
    assert failure(kserve.get_system_shared_memory_status, "a").startswith("NOT_FOUND")
    assert failure(negate, kserve, 1, "a") == (
        "NOT_FOUND neg: input 'x': shared-memory region 'a': it is not registered"
    )
    assert negate(kserve, 2, "b") == [0, 0]
    kserve.unregister_system_shared_memory()
    assert not kserve.get_system_shared_memory_status().regions


@pytest.mark.parametrize(
    ("offset", "size"), [(0, 17), (9, 8), (17, 0), (8, 2**64 - 8), (2**64 - 8, 16), (2**63, 2**63)]
)
def test_a_region_must_lie_in_its_object(kserve, region, offset, size):
    key = region("whole", 16).name
    text = failure(kserve.register_system_shared_memory, "r", key, size, offset)
    assert text.endswith(f"{size} bytes at offset {offset} do not fit in its object's 16 bytes")


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"offset": 9}, "8 bytes at offset 9 do not fit in its 16 bytes"),
        ({"offset": 2**63 - 1, "byte_size": 2**63 - 1}, "do not fit"),
        ({"offset": -8}, "shared_memory_offset = -8 is negative"),
        ({"byte_size": -1}, "shared_memory_byte_size = -1 is negative"),
        ({"byte_size": None}, "no shared_memory_byte_size"),
        ({"byte_size": "8"}, "must be an int64_param"),
        ({"byte_size": 4}, "8 bytes, but"),
        ({"region": 1}, "must be a string_param"),
    ],
)
@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_tensor_must_lie_in_its_region(server, region, side, changed, words):
    path = region("r", 16)
    request = wire.ModelInferRequest(model_name="neg", outputs=[{"name": "y"}])
    request.inputs.add(name="x", datatype="INT64", shape=[1])
    if side == "outputs":
        request.raw_input_contents.append(np.int64(5).tobytes())
    for name, value in {"region": "r", "byte_size": 8, **changed}.items():
        if value is not None:
            parameter = getattr(request, side)[0].parameters[f"shared_memory_{name}"]
            setattr(parameter, "string_param" if isinstance(value, str) else "int64_param", value)

    with grpc.insecure_channel(server.address, NO_PROXY) as channel:
        text = failure(service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer, request)

    assert text.startswith(f"INVALID_ARGUMENT neg: {side[:-1]} ")
    assert words in text
    assert path.read_bytes() == bytes(16)


def test_a_key_names_only_a_plain_object(kserve, new_path, tmp_path):
    (outside := tmp_path / "file").write_bytes(bytes(8))
    (plain := new_path()).write_bytes(bytes(8))
    (semaphore := new_path("sem.")).write_bytes(bytes(8))
    (twice := new_path()).write_bytes(bytes(8))
    new_path().hardlink_to(twice)
    (link := new_path()).symlink_to(outside)
    (folder := new_path()).mkdir()
    os.mkfifo(fifo := new_path())

    register = kserve.register_system_shared_memory
    for key in "", "/", f"//{plain.name}", f"/../..{outside}", f"/{plain.name}\0x", "x" * 256:
        assert "its key must be /NAME" in failure(register, "r", key, 0), key
    for name in ".", "..", semaphore.name, twice.name, link.name, folder.name, fifo.name:
        assert "plain shared-memory object" in failure(register, "r", f"/{name}", 0), name
    assert failure(register, "r", new_path().name, 0).startswith("NOT_FOUND")

    register("r", plain.name, 8)
    plain.unlink()
    plain.symlink_to(outside)
    assert "plain shared-memory object" in failure(negate, kserve, 1, "r")


def test_unlinking_an_object_ends_its_regions(server, kserve, region):
    path = region("r", np.int64([1]))
    assert negate(kserve, 1, "r") == [-1]
    held = " ".join(str(link.resolve()) for link in Path(f"/proc/{server.pid}/fd").iterdir())
    assert "socket:" in held
    assert path.name not in held + Path(f"/proc/{server.pid}/maps").read_text()

    path.unlink()
    assert failure(negate, kserve, 1, "r").endswith("its object has been unlinked")
    path.write_bytes(np.int64([2]).tobytes())  # another client's, under the same key
    assert failure(negate, kserve, 1, "r").startswith("NOT_FOUND")

    kserve.register_system_shared_memory("r", path.name, 8)
    assert negate(kserve, 1, "r") == [-2]
    path.unlink()
    assert not kserve.get_system_shared_memory_status().regions


def test_an_object_that_has_shrunk_is_refused_and_not_grown(kserve, region):
    path = region("r", 16)
    os.truncate(path, 8)
    assert negate(kserve, 1, "r") == [0]
    for text in (
        failure(negate, kserve, 2, "r"),
        failure(negate, kserve, 1, "r", outputs=[shared_output("y", 8, "r", 8)]),
    ):
        assert text.startswith("FAILED_PRECONDITION")
        assert text.endswith("its object has shrunk to 8 bytes")
    assert path.stat().st_size == 8


def test_a_client_may_change_and_shrink_its_keys_during_calls(kserve, region, table, w):
    count = 1 << 16
    path = region("r", 8 * count)
    given = [shared_input("keys", count, "r")]

    def look_up():
        for _ in range(300):
            try:
                rows = kserve.infer("table.w", given).as_numpy("output")
            except triton.InferenceServerException as error:
                assert "has shrunk" in str(error) or "is not in [0, 4)" in str(error)  # noqa: PT017
            else:
                assert (rows == w[0]).all()

    with ThreadPoolExecutor(1) as pool, path.open("r+b", buffering=0) as file:
        calls = pool.submit(look_up)
        while not calls.done():
            for value in 0x40, 0:
                os.pwrite(file.fileno(), bytes([value]), 8 * count - 1)
            for size in 8, 8 * count:
                file.truncate(size)
        calls.result()


def test_shared_inputs_count_toward_the_message_limit(kserve, region):
    region("r", 3 << 20)
    count = 3 << 17
    assert len(negate(kserve, count, "r")) == count
    for other in shared_input("b", count, "r"), *inputs(b=np.zeros(count, np.int64)):
        text = failure(kserve.infer, "add", [shared_input("a", count, "r"), other])
        assert text.startswith("RESOURCE_EXHAUSTED")
        assert "--max-message-size" in text


def test_shared_inputs_count_toward_the_memory_limit(new_path):
    (path := new_path()).touch()
    os.truncate(path, 128 << 20)
    with (
        so.serve(ephemeral=True, allow_shared_memory=True, memory_limit="100MiB") as server,
        connect(server) as kserve,
    ):
        kserve.register_system_shared_memory("r", path.name, 128 << 20)
        text = failure(kserve.infer, "reduce_sum", [shared_input("x", 16 << 20, "r")])
    assert text.startswith("RESOURCE_EXHAUSTED")
    assert "--memory-limit" in text


def test_an_admin_registers_and_a_reader_uses(region, tmp_path):
    (tmp_path / "tokens").write_text("read reader-token\nwrite writer-token\nadmin admin-token\n")
    reader, writer, admin = (
        {"headers": {"authorization": f"Bearer {who}-token"}}
        for who in ("reader", "writer", "admin")
    )
    flags = {"token_file": tmp_path / "tokens", "listen": f"unix:{tmp_path}/socket"}
    with (
        so.serve(ephemeral=True, allow_shared_memory=True, **flags) as server,
        connect(server) as kserve,
    ):
        for text in (
            failure(region, "r", 8, kserve, **writer),
            failure(kserve.get_system_shared_memory_status, **writer),
            failure(kserve.unregister_system_shared_memory, **writer),
        ):
            assert text.startswith("PERMISSION_DENIED")
        region("r", np.int64([4]), kserve, **admin)
        assert negate(kserve, 1, "r", **reader) == [-4]


def test_ipv6_loopback_is_this_host(region):
    with contextlib.ExitStack() as stack:
        try:
            server = so.serve(ephemeral=True, allow_shared_memory=True, listen="[::1]:0")
        except so.Error:
            pytest.skip("there is no IPv6 loopback")
        kserve = stack.enter_context(connect(stack.enter_context(server)))
        region("r", np.int64([4]), kserve)
        assert negate(kserve, 1, "r") == [-4]


@pytest.mark.parametrize("ending", ["timeout", "cancel"])
def test_a_call_that_was_given_up_writes_no_output(server, kserve, region, ending):
    client, keys = so.connect(server.address), 100_000
    client.import_table("slow", np.ones((1, 16384), np.float32), replace=True)
    path = region("out", 65536)
    given = inputs(keys=np.zeros(keys, np.int32), lengths=[keys])
    call = {"inputs": given, "outputs": [shared_output("output", 65536, "out")]}
    began = time.monotonic()
    kserve.infer("table.slow", **call)
    duration = time.monotonic() - began
    assert (np.fromfile(path, np.float32) == keys).all()

    path.write_bytes(bytes(65536))
    if ending == "timeout":
        with pytest.raises(triton.InferenceServerException, match="DEADLINE"):
            kserve.infer("table.slow", **call, client_timeout=duration / 10)
    else:
        running = kserve.async_infer("table.slow", **call, callback=lambda result, error: None)
        time.sleep(duration / 10)
        running.cancel()
    time.sleep(3 * duration)
    assert path.read_bytes() == bytes(65536)
    client.drop_table("slow")


def test_a_cancelled_stream_writes_no_output_after_a_stall(new_path):
    (path := new_path()).write_bytes(bytes(8))
    call = {"inputs": inputs(x=np.int64([1])), "outputs": [shared_output("y", 8, "out")]}
    flags = {"ephemeral": True, "allow_shared_memory": True, "threads": 1}
    with so.serve(**flags) as server, connect(server) as kserve:
        kserve.register_system_shared_memory("out", f"/{path.name}", 8)
        replies = queue.Queue()
        kserve.start_stream(lambda result, error: replies.put(error))
        kserve.async_stream_infer("neg", **call)
        assert replies.get(timeout=60) is None
        assert np.fromfile(path, np.int64) == -1

        path.write_bytes(bytes(8))
        os.kill(server.pid, signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, server.pid, os.WSTOPPED | os.WNOWAIT)
            kserve.async_stream_infer("neg", **call)
            time.sleep(0.1)
            kserve.stop_stream(cancel_requests=True)
            time.sleep(0.1)
        finally:
            os.kill(server.pid, signal.SIGCONT)
        assert kserve.is_server_ready()
    assert path.read_bytes() == bytes(8)
