"""Replacing tables while they serve: by import, and by SIGHUP for --load."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file

import sparseops as so

ROWS = 20_000


def save(path, value):
    rows = np.full((ROWS, 16), value, np.float32)
    save_file({"a": rows, "b": rows}, path)


def version_served(client):
    """Checks that one reply is all of one version, whose number its values are."""
    rows = client.lookup(["a", "b"], [0, ROWS - 1] * 2, [1] * 4)
    (version,) = {*rows.flat, *client.last_versions}
    return version


@contextlib.contextmanager
def traffic(client):
    running = True

    def look_up():
        versions = [version_served(client)]
        while running:
            versions.append(version_served(client))
        assert versions == sorted(versions)

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(look_up) for _ in range(2)]
        try:
            yield
        finally:
            running = False
    for reader in readers:
        reader.result()


def reload(server):
    """Returns the log line that says how it went."""

    def outcomes():
        return [line for line in server.log.splitlines() if " reload" in line]

    before = len(outcomes())
    os.kill(server.pid, signal.SIGHUP)
    for _ in range(6000):
        if len(outcomes()) > before:
            return outcomes()[-1]
        time.sleep(0.01)
    raise AssertionError(server.log)


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "model.safetensors", 1)
    return tmp_path / "model.safetensors"


def test_no_reply_fails_or_mixes_versions_during_imports(client, path):
    client.import_tables(path)
    with traffic(client):
        for version in range(2, 12):
            save(path, version)
            client.import_tables(path, replace=True)
            assert version_served(client) == version


def test_a_swap_is_refused_if_old_and_new_do_not_fit_together(serve, refused):
    client = so.connect(serve(memory_limit="168MiB", device="cpu").address)
    shape = 80 << 12, 64  # 80 MiB
    client.import_table("t", np.broadcast_to(np.float32(1), shape))
    twos = np.broadcast_to(np.float32(2), shape)
    with refused("'t'", "--memory-limit", code="RESOURCE_EXHAUSTED"):
        client.import_table("t", twos, replace=True)
    assert (client.read("t", [0]) == 1).all()
    for _ in range(4):  # each fits only if the one before was freed
        client.import_table("t", twos, dtype="int8", replace=True)
    assert (client.read("t", [0]) == 2).all()


def test_sighup_reloads_the_set_under_traffic(serve, path, refused):
    server = serve(load=path)
    client = so.connect(server.address)
    with traffic(client):
        for version in range(2, 6):
            save(path, version)
            assert reload(server).endswith("reloaded")
            assert version_served(client) == version
    with refused("'a'", code="FAILED_PRECONDITION"):
        client.import_tables(path, replace=True)


def test_a_bad_set_or_an_overwritten_file_leaves_the_old_one_serving(serve, path, tmp_path):
    other = tmp_path / "other.npy"
    np.save(other, np.ones((2, 2)))
    server = serve(load=[path, other])
    client = so.connect(server.address)
    save(path, 2)
    whole = other.read_bytes()
    with traffic(client):
        for damage in lambda: other.write_bytes(whole[:-1]), other.unlink:
            damage()
            outcome = reload(server)
            assert "reload failed" in outcome
            assert other.name in outcome
        path.write_bytes(b"")
        assert version_served(client) == 1
        assert (client.read("other", [0, 1]) == 1).all()

        save(path, 2)
        other.write_bytes(whole)
        reload(server)
        assert version_served(client) == 2


# The emulator runs one thing at a time, so the reader would keep the imports waiting for minutes.
@pytest.mark.parametrize("backend", ["cpu"], indirect=True)
def test_a_program_sees_one_set_of_tables(client, tmp_path):
    names = [f"t{i}" for i in range(60)]
    for name in names:
        client.create_table(name, dim=1, rows=1)
    client.export_tables(names, tmp_path / "set.safetensors")

    @so.program
    def read_all(p, keys, lengths):
        return p.lookup(names, keys, lengths)

    def swap():
        for _ in range(100):
            client.import_tables(tmp_path / "set.safetensors", replace=True)

    with ThreadPoolExecutor(1) as pool:
        swapping = pool.submit(swap)
        while not swapping.done():
            client.run(read_all, [0] * 60, [1] * 60)
            assert len(set(client.last_versions)) == 1
        swapping.result()
