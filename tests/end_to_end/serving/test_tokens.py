import queue
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import sparseops as so

LEVELS = ["nobody", "read", "write", "admin"]
# Any other method needs a read token.
NEEDS = {
    "nobody": {"Check", "Watch", "ServerLive", "ServerReady"},
    "write": {"Update", "Write", "Delete", "RunUpdateProgram"},
    "admin": {"CreateTable", "AlterTable", "RenameTable", "DropTable", "Import"}
    | {f"SystemSharedMemory{verb}" for verb in ("Register", "Unregister", "Status")},
}
REFLECTION = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
LIST_SERVICES = b"\x3a\x00"


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def code_of(channel, path, metadata, request=b""):
    call = channel.stream_stream(path)(iter([request]), metadata=metadata, timeout=60)
    try:
        next(call)
    except grpc.RpcError as error:
        return error.code().name
    call.cancel()
    return "OK"


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "tokens"
    path.write_text("read s3cret-read\nwrite s3cret-write\nadmin s3cret-admin\n")
    return path


def test_every_method_of_every_protocol_asks_for_its_access(start, file, pool):
    front = start(token_file=file)
    channel = front.channel()
    paths = [f"/{s.full_name}/{method.name}" for s in pool[1] for method in s.methods]
    assert len(paths) > 25
    for path in [*paths, REFLECTION]:
        name = path.rpartition("/")[2]
        needed = next((level for level, names in NEEDS.items() if name in names), "read")
        for level in LEVELS:
            for metadata in [bearer(f"s3cret-{level}")] + [[]] * (level == "nobody"):
                code = code_of(channel, path, metadata)
                if LEVELS.index(level) >= LEVELS.index(needed):
                    assert code not in ("UNAUTHENTICATED", "PERMISSION_DENIED"), (path, level)
                else:
                    refusal = "UNAUTHENTICATED" if level == "nobody" else "PERMISSION_DENIED"
                    assert code == refusal, (path, level)
    assert front.figure("calls_total", method="update", code="PERMISSION_DENIED") == 1
    assert "s3cret" not in front.server.log + front.get("/metrics")[1]


def test_a_refused_change_changes_nothing(start, file):
    front = start(token_file=file)
    admin, reader = front.connect(token="s3cret-admin"), front.connect(token="s3cret-read")
    admin.create_table("t", 1, optimizer=so.Sgd(1))
    with pytest.raises(so.Error, match="update: it needs write access, but the token gives read"):
        reader.update("t", [0], np.ones((1, 1), np.float32))
    assert reader.read("t", [0]).tolist() == [[0]]


def test_only_the_whole_token_counts(start, file):
    channel = start(token_file=file).channel()
    expected = dict.fromkeys(["bearer s3cret-read", "BEARER  s3cret-read"], "OK")
    wrong = ["Bearer s3cret-rea", "Bearer s3cret-read2", "Bearer S3CRET-READ", "Bearer", ""]
    expected |= dict.fromkeys([*wrong, "s3cret-read", "Basic s3cret-read"], "UNAUTHENTICATED")
    path = "/sparseops.v1.SparseOps/ListTables"
    assert {v: code_of(channel, path, [("authorization", v)]) for v in expected} == expected


def test_a_strangers_large_requests_are_not_taken_in(start, file):
    front = start(token_file=file)
    channel, before, large = front.channel(), front.memory("VmHWM"), bytes(100 << 20)
    for path, code in {
        "/sparseops.v1.SparseOps/Lookup": "UNAUTHENTICATED",
        "/sparseops.v1.SparseOps/Import": "UNAUTHENTICATED",
        "/sparseops.v1.SparseOps/Other": "UNIMPLEMENTED",
        "/grpc.health.v1.Health/Check": "OK",
        "/grpc.health.v1.Health/Watch": "OK",
    }.items():
        assert code_of(channel, path, [], large) == code
    assert front.memory("VmHWM") - before < 50 << 20
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING


def test_sighup_revokes_a_token_even_in_an_open_stream(start, file):
    front = start(token_file=file)
    channel, requests = front.channel(), queue.SimpleQueue()
    send = channel.stream_stream(REFLECTION)
    stream = send(iter(requests.get, None), metadata=bearer("s3cret-read"), timeout=60)

    file.write_text("read new-s3cret\ns3cret-oops read\n")
    failure = front.send_signal(signal.SIGHUP, " reload")
    assert "old tokens stay" in failure
    assert "line 2" in failure
    assert "s3cret" not in failure
    requests.put(LIST_SERVICES)
    assert b"sparseops.v1.SparseOps" in next(stream)

    file.write_text("read new-s3cret\n")
    assert front.send_signal(signal.SIGHUP, " reload").endswith("reloaded")
    requests.put(LIST_SERVICES)
    assert stream.code() == grpc.StatusCode.UNAUTHENTICATED
    requests.put(None)
    assert code_of(channel, REFLECTION, bearer("new-s3cret"), LIST_SERVICES) == "OK"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffread a#1\r\n\r\nADMIN\tB=\r\n",
        "# who may do what\r  Read   a#1  # the rankers\r#admin a#1\radmin B=",
        "read a#1\nadmin B=\nread a#1\n \t\n",
    ],
)
def test_reads_the_file_as_people_save_it(start, file, text):
    file.write_bytes(text.encode())
    front = start(token_file=file)
    front.connect(token="B=").create_table("t", 1)
    with pytest.raises(so.Error, match="gives read access"):
        front.connect(token="a#1").drop_table("t")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"read a\r\n\r\ns3cret", "line 3: it must be two words"),
        (b"read s3cret more", "line 1: it must be two words"),
        (b"read #s3cret", "line 1: it must be two words"),
        (b"s3cret read", "line 1: the first word"),
        (b'read "s3cret"', "line 1: a token must be"),
        ("read s3cret\u00a0".encode(), "line 1: a token must be"),
        (b"read s3cret\nadmin s3cret", "line 2: line 1 gives"),
        ("read s3cret".encode("utf-16"), "UTF-8"),
        (b"# s3cret\n", "no tokens"),
    ],
)
def test_a_bad_file_is_explained_without_its_tokens(start, file, content, words):
    file.write_bytes(content)
    with pytest.raises(so.Error, match=f"--token-file.*{words}") as caught:
        start(token_file=file)
    assert "s3cret" not in str(caught.value)


def test_a_file_that_is_not_there_never_means_no_tokens(start, tmp_path, monkeypatch):
    for path in (tmp_path / "absent", tmp_path, ""):
        with pytest.raises(so.Error, match="--token-file"):
            start(token_file=path)
    monkeypatch.setenv("SPARSEOPS_TOKEN_FILE", "")
    with pytest.raises(so.Error, match="SPARSEOPS_TOKEN_FILE"):
        start()


def test_an_import_that_is_committing_outlasts_its_token(start, file, tmp_path, wait_for):
    data = tmp_path / "data"
    front = start(token_file=file, ephemeral=None, data_dir=data)
    rows = np.broadcast_to(np.float32(1), (1 << 20, 64))
    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(front.connect(token="s3cret-admin").import_table, "t", rows)
        wait_for(lambda: list(data.glob("*table*")))  # it is written after the client's commit
        file.write_text("read s3cret-read\n")
        front.send_signal(signal.SIGHUP, " reload")
        assert importing.result().info.size == len(rows)
