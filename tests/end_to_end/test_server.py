"""The server program: flags, addresses, checkpoints, limits and stopping."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

import sparseops as so

NOT_STARTED = "FAILED_PRECONDITION"


def test_listens_on_tcp_and_a_unix_socket_at_once(serve, tmp_path):
    socket = f"unix:{tmp_path}/s"
    server = serve(listen=["127.0.0.1:0", socket])
    assert server.addresses[1] == socket
    so.connect(server.address).create_table("t", 1)
    assert so.connect(socket).tables() == ["t"]


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:{}/s"])
def test_an_address_in_use_is_refused(serve, refused, tmp_path, listen):
    first = serve(listen=listen.format(tmp_path))
    with refused(first.address, code=NOT_STARTED):
        serve(listen=first.address)
    assert so.connect(first.address).tables() == []


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ({"ephemeral": True, "data_dir": "d"}, "--data-dir"),
        ({"no_such_flag": 1}, "--no-such-flag"),
        ({"threads": -1}, "--threads"),
        ({"memory_limit": "lots"}, "--memory-limit"),
        ({"memory_limit": "1,5GiB"}, "not a size"),
        ({"memory_limit": "1.5"}, "not a size"),
        ({"memory_limit": "16EiB"}, "is not in [0, "),
        ({"memory_limit": "-1GiB"}, "is not in [0, "),
        ({"max_queue": "0x10"}, "--max-queue"),
        ({"max_connection_age": "nan"}, "--max-connection-age"),
        ({"data_dir": "", "ephemeral": None, "insecure": True}, "--data-dir: the value is empty"),
        ({"memory_limit": "63MiB"}, "64 MiB or more"),
        ({"device": "tpu"}, "tpu"),
        ({"listen": "127.0.0.1:99999"}, "99999"),
        ({"config": "absent.toml"}, "absent.toml"),
    ],
)
def test_a_bad_flag_is_named(serve, refused, flags, word):
    with refused(word, code=NOT_STARTED):
        serve(**flags)


def test_flags_come_from_the_environment_and_a_file(serve, tmp_path, monkeypatch):
    config = tmp_path / "server.toml"
    config.write_text(f'ephemeral = true\nlisten = ["unix:{tmp_path}/file"]\n')
    assert serve(config=config, listen=None, ephemeral=None).address.endswith("/file")
    assert serve(config=config).address.startswith("127.0.0.1:")
    monkeypatch.setenv("SPARSEOPS_LISTEN", f"unix:{tmp_path}/environment")
    monkeypatch.setenv("SPARSEOPS_EPHEMERAL", "true")
    assert serve(listen=None, ephemeral=None).address.endswith("/environment")
    assert serve().address.startswith("127.0.0.1:")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("treads = 2", "'treads' is not a flag"),
        ("laod = []", "'laod' is not a flag"),
        ("max_queue = 1\nmax-queue = 2", "'max-queue' is given twice"),
        ("max_queue = 1.5", "not an integer"),
    ],
)
def test_a_bad_setting_in_the_file_is_named(serve, refused, tmp_path, text, words):
    config = tmp_path / "server.toml"
    config.write_text(text)
    with refused(words, code=NOT_STARTED):
        serve(config=config)


@pytest.mark.parametrize(
    ("size", "mib"),
    [("0512MiB", 512), ("1.5GiB", 1536), ("0.5 gi", 512), ("2GB", 1907), (1e9, 953)],
)
def test_numbers_read_as_people_mean_them(serve, size, mib):
    assert f" 10 threads, memory limit {mib} MiB" in serve(memory_limit=size, threads="010").log


def test_numbers_in_the_file_and_the_environment(serve, tmp_path, monkeypatch):
    (tmp_path / "server.toml").write_text('memory_limit = "1.5GiB"\nmax_connection_age = 0.5')
    monkeypatch.setenv("SPARSEOPS_THREADS", "09")
    assert " 9 threads, memory limit 1536 MiB" in serve(config=tmp_path / "server.toml").log


@pytest.mark.parametrize("name", ["SPARSEOPS_MEMORY_LIMT", "SPARSEOPS_LAOD", "sparseops_threads"])
def test_a_misspelt_variable_is_refused(serve, refused, monkeypatch, name):
    monkeypatch.setenv(name, "1")
    with refused(name, "rename it SPARSEOPS_", code=NOT_STARTED):
        serve()


def test_another_programs_variable_is_named(serve, monkeypatch):
    monkeypatch.setenv("SPARSEOPS_SERVICE_HOST", "set by Kubernetes")
    assert "'SPARSEOPS_SERVICE_HOST' is not one of the server's" in serve().log


def test_commas_separate_addresses(serve, refused, tmp_path):
    first = serve(shard="0/2", listen=f"127.0.0.1:0,unix:{tmp_path}/s")
    second = serve(shard="1/2")
    so.connect(f"{first.addresses[1]}, {second.address}").create_table("t", 1, rows=5)
    assert so.connect([first.address, second.address]).table_info("t").size == 5


@pytest.mark.parametrize(
    "address",
    [
        "localhost",
        "localhost:70000",
        "http://localhost:1",
        "localhost:1 localhost:2",
        "localhost:1,",
        ["localhost:1,localhost:2", "localhost:3"],
    ],
    ids=str,
)
def test_what_is_no_list_of_addresses_is_refused(refused, address):
    with refused("connect", "address"):
        so.connect(address)


def test_a_stopped_server_leaves_nothing_behind(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server = serve(listen=f"unix:{tmp_path}/s", allow_shared_memory=True)
    client = so.connect(server.address, shared_memory=True)
    assert client.ops.neg(np.ones(1 << 16)).sum() == -(1 << 16)
    assert server.stop() == 0
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_name_can_break_or_reorder_a_line(serve, refused, tmp_path, w, log_format):
    name, shown = "a\x85b\u2028c\u202ed", r"a\u0085b\u2028c\u202ed"
    np.save(tmp_path / f"{name}.npy", w)
    server = serve(load=tmp_path / f"{name}.npy", log_format=log_format)
    with refused(shown, code="ALREADY_EXISTS"):
        so.connect(server.address).create_table(name, 1)
    with refused(shown, code=NOT_STARTED):
        serve(**{name: 1})
    assert "u202ed" in server.log
    assert server.log.isascii()


def test_the_message_limit_holds_both_ways(serve, refused, monkeypatch):
    monkeypatch.setenv("SPARSEOPS_MAX_MESSAGE_SIZE", "1MiB")
    client = so.connect(serve().address)
    client.create_table("t", 256)
    assert client.lookup("t", range(1000)).shape == (1000, 256)
    for call in (client.lookup, client.read):
        with refused("--max-message-size", code="RESOURCE_EXHAUSTED"):
            call("t", range(1100))
    with refused("--max-message-size", str(2**20), code="RESOURCE_EXHAUSTED"):
        client.write("t", range(1100), np.ones((1100, 256)))


def test_the_memory_limit_refuses_whole_changes_and_is_given_back(serve, refused):
    client = so.connect(serve(memory_limit="64MiB").address)
    with refused("--memory-limit", code="RESOURCE_EXHAUSTED"):
        client.create_table("t", 256, rows=100_000, device="cpu")
    rows, sizes = np.ones((1000, 256), np.float32), []
    for _ in range(3):
        client.create_table("t", 256, device="cpu")
        with refused("--memory-limit", code="RESOURCE_EXHAUSTED"):
            for start in range(0, 100_000, 1000):
                client.write("t", np.arange(start, start + 1000), rows)
        sizes.append(client.table_info("t").size)
        assert sizes[-1] == start > 0
        client.drop_table("t")
    assert len(set(sizes)) == 1


def test_dropped_tables_leave_no_memory_behind(serve):
    server = serve()
    client, resident = so.connect(server.address), []
    keys, rows = np.arange(32768), np.ones((32768, 128), np.float32)
    for _ in range(20):
        client.create_table("t", 128)
        client.write("t", keys, rows)
        client.drop_table("t")
        pages = Path(f"/proc/{server.pid}/statm").read_text().split()[1]
        resident.append(int(pages) * os.sysconf("SC_PAGE_SIZE"))
    assert min(resident[-5:]) - resident[0] < 128 << 20  # a leak would be 300 MiB


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_stops_cleanly_under_traffic(serve, stop_signal):
    server = serve()
    idle, client = so.connect(server.address), so.connect(server.address, retry=False)
    idle.create_table("t", 64, optimizer=so.Sgd(1))
    keys, grad, busy = np.arange(5000), np.ones((5000, 64), np.float32), threading.Semaphore(0)

    def train():
        try:
            while True:
                client.update("t", keys, grad)
                busy.release()
        except so.Error as error:
            return error.code

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(train) for _ in range(3)]
        assert all(busy.acquire(timeout=60) for _ in range(10))
        os.kill(server.pid, stop_signal)
        assert {future.result() for future in futures} <= {"UNAVAILABLE", "CANCELLED"}
    assert server.stop() == 0


def test_loads_every_matrix_of_a_checkpoint(serve, refused, tmp_path, w):
    path = tmp_path / "model.safetensors"
    save_file({"a.weight": w, "b.weight": -w[:3, :1].copy(), "bias": w[0]}, path)
    client = so.connect(serve(load=path).address)
    assert client.tables() == ["a.weight", "b.weight"]
    path.write_bytes(b"")  # the server has its own copy
    assert client.lookup(client.tables(), [0, 3, 2], [2, 1]).tolist() == [[8, 10, 5]]
    info = client.table_info("a.weight")
    assert (info.rows, info.dim, info.read_only) == (4, 2, True)
    for change in (
        lambda name: client.write(name, [0], w[:1]),
        lambda name: client.delete(name, [0]),
    ):
        with refused("'a.weight'", "read-only", code="FAILED_PRECONDITION"):
            change("a.weight")
    with refused("'a.weight'", "read-only", code="FAILED_PRECONDITION"):
        client.update("a.weight", [0], w[:1])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_loads_one_tensor_under_a_name(serve, tmp_path, w, dtype):
    save_file({"a": w.astype(dtype), "b": w}, tmp_path / "m.safetensors")
    np.save(tmp_path / "rows.npy", -w)
    server = serve(load=[f"x={tmp_path}/m.safetensors:a", f"y={tmp_path}/rows.npy"])
    client = so.connect(server.address)
    assert client.tables() == ["x", "y"]
    assert_array_equal(client.read("x", range(4)), w)
    assert_array_equal(client.read("y", range(4)), -w)


@pytest.mark.parametrize("layout", [np.asfortranarray, np.float64, lambda w: w.astype(">f4")])
def test_an_npy_file_is_read_as_numpy_wrote_it(serve, tmp_path, w, layout):
    np.save(tmp_path / "rows.npy", layout(w))
    client = so.connect(serve(load=f"t={tmp_path}/rows.npy").address)
    assert_array_equal(client.read("t", range(4)), w)


@pytest.mark.parametrize("name", ["m.safetensors", "m.npy"])
@pytest.mark.parametrize("kept", [None, 0, 20, -1])
def test_an_absent_or_cut_file_is_named(serve, refused, tmp_path, w, name, kept):
    path = tmp_path / name
    if kept is not None:
        np.save(path, w) if name == "m.npy" else save_file({"a": w}, path)
        path.write_bytes(path.read_bytes()[:kept])
    with refused(name, "code 1", code=NOT_STARTED):
        serve(load=path)


@pytest.mark.parametrize("tensor", ["absent", "bias"])
def test_a_tensor_that_is_no_table_is_named(serve, refused, tmp_path, w, tensor):
    save_file({"a": w, "bias": w[0]}, tmp_path / "m.safetensors")
    with refused(tensor, "m.safetensors", code=NOT_STARTED):
        serve(load=f"{tmp_path}/m.safetensors:{tensor}")


def test_reads_toml_as_people_save_it(serve, tmp_path, monkeypatch, w):
    np.save(tmp_path / "a#1.npy", w)
    config = tmp_path / "server.toml"
    lines = ["memory_limit = 1_000_000_000", "listen = []", "load = [  # today's"]
    lines += [f'  "{tmp_path}/a#1.npy",', "]"]
    config.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    monkeypatch.setenv("SPARSEOPS_CONFIG", str(config))
    assert so.connect(serve().address).tables() == ["a#1"]
    config.write_text("threads = 2\nload = [")
    with pytest.raises(so.Error, match="line 2"):
        serve()


def test_refuses_a_table_name_that_no_reply_could_carry(serve, tmp_path, w):
    path = tmp_path / "caf\udce9.npy"
    np.save(path, w)
    with pytest.raises(so.Error, match="not UTF-8"):
        serve(load=path)
