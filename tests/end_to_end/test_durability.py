"""The data directory, as users meet it. durability_test.cc fails the disk itself."""

import fcntl
import os
import resource
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import sparseops as so


@pytest.fixture
def data(tmp_path):
    return tmp_path / "new" / "data"


def with_table(server, **settings):
    client = so.connect(server.address)
    client.create_table("t", dim=2, optimizer=so.Sgd(lr=1), **settings)
    client.update("t", [1], [[-1, -2]])
    return client


def test_by_default_tables_last_in_the_working_directory(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serve(ephemeral=None) as server:
        with_table(server).lookup("t", [1, 2])
        assert server.stop() == 0
    data = tmp_path / "sparseops-data"
    kinds = sorted(path.name.split("-")[0] for path in data.iterdir())
    assert kinds == ["head", "lock", "snapshot", "spare", "table"]
    assert {path.stat().st_mode & 0o77 for path in [data, *data.iterdir()]} == {0}

    client = so.connect(serve(ephemeral=None).address)
    info = client.table_info("t")
    assert (info.step, info.lookups, info.misses) == (1, 2, 1)
    assert client.read("t", [1]).tolist() == [[1, 2]]


def test_an_ephemeral_server_writes_nothing(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serve() as server:
        with_table(server)
    assert not list(tmp_path.iterdir())


def test_a_directory_takes_one_server_of_one_shard(serve, data, refused):
    with serve(data_dir=data) as first:
        client = with_table(first)
        with refused(str(data), "in use by another server", code="FAILED_PRECONDITION"):
            serve(data_dir=data)
        client.update("t", [1], [[-1, -2]])
    with refused("holds shard 0/1", "--shard 1/2", code="FAILED_PRECONDITION"):
        serve(data_dir=data, shard="1/2")
    assert so.connect(serve(data_dir=data).address).read("t", [1]).tolist() == [[2, 4]]


def test_a_path_that_is_no_directory_is_named(serve, tmp_path, refused):
    (tmp_path / "file").touch()
    with refused("--data-dir", "file", "Not a directory", code="FAILED_PRECONDITION"):
        serve(data_dir=tmp_path / "file")


def test_names_never_become_paths_and_other_files_are_left_alone(serve, data, tmp_path):
    data.mkdir(parents=True)
    others = ["notes.tmp", "log-1", "table-of-contents"]
    for name in others:
        (data / name).touch()
    names = ["../escaped", str(tmp_path / "escaped"), "snapshot", "a/b", ".", "ü" * 128]
    with serve(data_dir=data) as server:
        client = so.connect(server.address)
        for name in names:
            client.import_table(name, np.float32([[len(name)]]))
    client = so.connect(serve(data_dir=data).address)
    assert [client.read(name, [0]).item() for name in names] == [len(name) for name in names]
    assert not list(tmp_path.rglob("escaped"))
    assert all((data / name).exists() for name in others)


def test_loaded_tables_are_not_copied(serve, data, tmp_path, w):
    np.save(tmp_path / "w.npy", w)
    serve(data_dir=data, load=f"w={tmp_path / 'w.npy'}").stop()
    assert sorted(os.listdir(data)) == ["head", "lock", "snapshot"]
    assert not so.connect(serve(data_dir=data).address).tables()


def test_a_repeat_is_recognised_after_a_crash_and_after_a_stop(serve, data, kill):
    server = serve(data_dir=data)
    with_table(server)
    for ending in (kill, so.Server.stop, None):
        client = so.connect(server.address)
        for request_id in ("mine", "1800000000000-00000000000000ab-1"):
            client.update("t", [1], [[-1, 0]], request_id=request_id)
            assert client.last_repeated == (ending is not kill)
        assert client.read("t", [1]).tolist() == [[3, 2]]
        if ending:
            ending(server)
            server = serve(data_dir=data)


def test_a_full_disk_refuses_changes_and_serves_reads(serve, data, refused, kill):
    server = serve(data_dir=data)
    client = with_table(server)
    [log] = data.glob("log-*")
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (log.stat().st_size + 20, unlimited[1]))
    before = client.table_info("t")
    for change in [
        lambda: client.update("t", [1, 2], [[1, 1], [1, 1]]),
        lambda: client.write("t", [1], [[0, 0]]),
        lambda: client.delete("t", [1]),
        lambda: client.alter_table("t", max_rows=5),
        lambda: client.create_table("u", dim=1),
        lambda: client.import_table("t", np.ones((999, 9), np.float32), replace=True),
        lambda: client.drop_table("t"),
    ]:
        with refused("cannot write", str(data), code="RESOURCE_EXHAUSTED"):
            change()
    assert list(client.tables()) == ["t"]
    assert client.table_info("t") == before
    assert client.lookup("t", [1, 2]).tolist() == [[1, 2], [0, 0]]

    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, unlimited)
    client.update("t", [1], [[-1, -1]])
    kill(server)
    assert so.connect(serve(data_dir=data).address).read("t", [1]).tolist() == [[2, 3]]


def test_damage_stops_the_start_and_names_the_file(serve, data, refused, kill):
    server = serve(data_dir=data)
    with_table(server)
    kill(server)
    [log] = data.glob("log-*")
    damaged = bytearray(log.read_bytes())
    damaged[-1] ^= 1  # in the last change, where a torn write would be
    log.write_bytes(damaged)
    with refused("code 1", log.name, "damaged", code="FAILED_PRECONDITION"):
        serve(data_dir=data)


def test_time_to_live_stands_still_while_the_server_is_down(serve, data, kill):
    server = serve(data_dir=data)
    client = with_table(server, ttl=0.05)
    while client.table_info("t").size:
        time.sleep(0.01)
    client.alter_table("t", ttl=3)
    client.update("t", [2], [[1, 1]])
    kill(server)
    time.sleep(3)
    client = so.connect(serve(data_dir=data).address)
    time.sleep(0.15)  # for a sweep
    assert [keys.tolist() for keys in client.keys("t")] == [[2]]
    assert client.table_info("t").evictions == 1


def test_replaced_tables_do_not_pile_up_on_disk(serve, data):
    client = so.connect(serve(data_dir=data, snapshot_after="1MiB").address)
    rows = np.ones((1 << 14, 16), np.float32)
    for _ in range(8):
        client.import_table("t", rows, replace=True)
    deadline = time.monotonic() + 60
    while len(list(data.glob("table-*"))) > 1:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert client.table_info("t").version == 8


def test_a_crash_does_not_prolong_a_ttl(serve, data, kill):
    server = serve(data_dir=data)
    with_table(server, ttl=4)
    time.sleep(3)
    kill(server)
    client = so.connect(serve(data_dir=data).address)
    time.sleep(2.5)
    assert client.table_info("t").size == 0


@pytest.mark.parametrize("release", ["this", "0.3.0"])
def test_a_directory_that_has_lost_its_log_is_refused(serve, data, refused, kill, release):
    if release == "0.3.0":
        shutil.copytree(Path(__file__).parent / "formats/version-1/data", data)
    server = serve(data_dir=data)
    with_table(server)
    kill(server)
    for path in [data / "head", *data.glob("log-*")]:
        path.unlink()
    with refused("head", "missing", code="FAILED_PRECONDITION"):
        serve(data_dir=data)


def test_the_lock_is_on_a_regular_file_which_nfs_shows_to_other_hosts(serve, data, refused):
    data.mkdir(parents=True)
    with open(data / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with refused("in use by another server", code="FAILED_PRECONDITION"):
            serve(data_dir=data)
