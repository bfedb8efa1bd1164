"""A server whose memory or disk is full can be rescued, and its limits can all be reached."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from test_shards import repeat_until

import sparseops as so

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.parametrize("backend", ["cpu"], indirect=True),
]

LIMIT_MIB = 256
BATCH = 20_000


def peak_mib(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


def fill(client, name, dim, most=10**8):
    """Adds keys in order until the server refuses, and returns how many it took."""
    grad = -np.ones((BATCH, dim), np.float32)
    for first in range(0, most, BATCH):
        try:
            client.update(name, np.arange(first, first + BATCH), grad)
        except so.Error as error:
            if error.code != "RESOURCE_EXHAUSTED":
                raise
            return first
    return most


def test_a_full_table_is_exported_and_then_cut_down(serve, kill, refused, tmp_path):
    flags = {"memory_limit": f"{LIMIT_MIB}MiB", "data_dir": tmp_path / "data"}
    server = serve(**flags)
    client = so.connect(server.address)
    client.create_table("t", 32, optimizer=so.Sgd(lr=1))
    size = fill(client, "t", 32)
    client.update("t", np.arange(100), -np.ones((100, 32)))

    client.export_tables("t", tmp_path / "t")
    exported = load_file(tmp_path / "t")
    assert np.array_equal(exported["t.keys"], np.arange(size))
    assert exported["t"].sum(dtype=np.float64) == 32 * (size + 100)
    assert sum(len(keys) for keys in client.keys("t")) == size

    with refused("--memory-limit", "room for a max_rows of", code="RESOURCE_EXHAUSTED"):
        client.alter_table("t", max_rows=size)
    assert client.table_info("t").size == size
    assert client.alter_table("t", max_rows=size // 2).size == size // 2
    assert peak_mib(server) <= LIMIT_MIB
    kill(server)
    client = so.connect(serve(**flags).address)
    assert (client.read("t", np.arange(100)) == 2).all()
    assert (client.read("t", np.arange(size - BATCH, size)) == 1).all()
    client.update("t", np.arange(size, size + BATCH), np.ones((BATCH, 32), np.float32))


def test_admission_counts_are_stored_and_exported_within_the_limit(serve, tmp_path):
    flags = {"memory_limit": f"{LIMIT_MIB}MiB", "data_dir": tmp_path / "data"}
    server = serve(**flags)
    client = so.connect(server.address)
    for name in "abc":
        client.create_table(name, 1, optimizer=so.Sgd(lr=1), admit_after=2)
        assert fill(client, name, 1, 2_000_000) == 2_000_000
    client.export_tables("c", tmp_path / "c")
    assert np.array_equal(load_file(tmp_path / "c")["c.candidates"][:, 0], np.arange(2_000_000))
    assert peak_mib(server) <= LIMIT_MIB
    assert server.stop() == 0

    server = serve(**flags)
    client = so.connect(server.address)
    client.update("a", [0, 1_999_999, 2_000_000], -np.ones((3, 1)))
    assert client.read("a", [0, 1_999_999, 2_000_000])[:, 0].tolist() == [1, 1, 0]
    assert peak_mib(server) <= LIMIT_MIB


def test_many_tables_are_imported_exported_and_stored(serve, tmp_path):
    count = 6000  # with these names, their headers take more than any one message may
    names = [f"{i:0256}" for i in range(count)]
    save_file({name: np.float32([[i]]) for i, name in enumerate(names)}, tmp_path / "in")
    server = serve(data_dir=tmp_path / "data", max_message_size="1600KiB")
    client = so.connect(server.address)
    client.import_tables(tmp_path / "in", optimizer=so.Adam(0.1))
    client.export_tables(names, tmp_path / "out")
    client.import_tables(tmp_path / "out", replace=True)
    for some in np.array_split(names, 3):
        client.update(some.tolist(), [0] * len(some), np.zeros((1, len(some))), [1] * len(some))
    assert server.stop(timeout=60) == 0
    client = so.connect(serve(data_dir=tmp_path / "data").address)
    assert client.read(names[-1], [0]) == count - 1
    assert client.table_info(names[-1]).step == 1


def drop_on_a_full_disk(folder):
    """Runs in a mount namespace of its own."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "test", folder], check=True)

    def fill_disk():
        with open(folder / "other", "ab", buffering=0) as file, pytest.raises(OSError):  # noqa: PT011, PT012
            while True:
                file.write(bytes(4096))

    server = so.serve(data_dir=folder / "data", device="cpu")
    client = so.connect(server.address)
    for name in ("old", "older"):
        client.import_table(name, np.ones((20_000, 64), np.float32))
    client.create_table("t", 4, optimizer=so.Sgd(lr=1))
    size = fill(client, "t", 4)
    fill_disk()
    client.alter_table("t", max_rows=10**7)
    client.drop_table("old")
    client.write("t", [-1], [[5] * 4])
    fill_disk()
    server.stop()

    server = so.serve(data_dir=folder / "data", device="cpu")
    client = so.connect(server.address)
    assert client.table_info("t").size == size + 1
    client.drop_table("t")
    client.drop_table("older")
    repeat_until(lambda: not list(folder.glob("data/table-*")))
    time.sleep(0.1)
    client.import_table("new", np.ones((10_000, 64), np.float32))
    print(client.tables())


def test_tables_are_dropped_on_a_full_disk(tmp_path):
    isolated = ["unshare", "--user", "--map-root-user", "--mount"]
    probe = [*isolated, "mount", "-t", "tmpfs", "test", tmp_path]
    if subprocess.run(["env", *probe], capture_output=True).returncode != 0:
        pytest.skip("it takes the right to make a mount namespace")
    result = subprocess.run(
        [*isolated, sys.executable, __file__, tmp_path],
        env={**os.environ, "PYTHONPATH": str(Path(so.__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.stdout == "['new']\n", result.stderr


if __name__ == "__main__":
    drop_on_a_full_disk(Path(sys.argv[1]))
