"""Bounded growth, changing a table's settings, listing its keys, and its counters."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sparseops as so


@pytest.fixture
def create(client):
    return lambda **limits: client.create_table("t", 1, optimizer=so.Sgd(1), **limits)


def touch(client, *keys):
    client.update("t", keys, np.full((len(keys), 1), -1))


def keys_of(client, table="t"):
    return sorted(key for block in client.keys(table) for key in block.tolist())


def test_max_rows_evicts_the_least_recently_updated(client, create, refused):
    assert create(max_rows=3).max_rows == 3
    for key in 1, 2, 3, 1:
        touch(client, key)
    client.lookup("t", [2])
    touch(client, 4)
    assert keys_of(client) == [1, 3, 4]
    assert client.read("t", [1, 2]).tolist() == [[2], [0]]
    with refused("max_rows", "4", "3"):
        touch(client, 5, 6, 7, 8)
    assert keys_of(client) == [1, 3, 4]
    assert client.table_info("t").evictions == 1


def test_rows_expire_without_traffic(client, create):
    assert create(ttl=1000).ttl == 1000
    touch(client, 1, 2)
    assert keys_of(client) == [1, 2]
    client.alter_table("t", ttl=0.05)
    touch(client, 3)
    for _ in range(6000):
        if client.table_info("t").size == 0:
            break
        time.sleep(0.01)
    assert client.table_info("t").evictions == 3
    assert not client.read("t", [1, 2, 3]).any()


def test_a_key_gets_a_row_once_named_often_enough(client, create):
    assert create(admit_after=3).admit_after == 3
    for _ in range(2):
        touch(client, 1)
        client.lookup("t", [1])
    assert keys_of(client) == []
    touch(client, 1, 2)
    assert keys_of(client) == [1]
    assert client.read("t", [1]) == 1


def test_alter_keeps_what_is_left_out_and_none_clears(client, create):
    def settings(info):
        assert info == client.table_info("t")
        return info.optimizer.lr, info.max_rows, info.ttl, info.admit_after

    create(max_rows=5, ttl=1000, admit_after=2)
    assert settings(client.alter_table("t")) == (1, 5, 1000, 2)
    assert settings(client.alter_table("t", optimizer=so.Sgd(3), ttl=None)) == (3, 5, None, 2)
    assert settings(client.alter_table("t", max_rows=None, admit_after=None)) == (3, None, None, 1)
    for key in range(8):
        touch(client, key)
    assert client.read("t", [0]) == 3
    client.alter_table("t", max_rows=2)
    assert client.table_info("t").size == 2


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"max_rows": 0}, "max_rows = 0"),
        ({"max_rows": 1.5}, "max_rows"),
        ({"ttl": float("nan")}, "ttl"),
        ({"ttl": "1h"}, "ttl"),
        ({"admit_after": 0}, "admit_after = 0"),
        ({"optimizer": so.Adam(1)}, "only its settings"),
        ({"optimizer": so.Sgd(float("inf"))}, "lr"),
        ({"optimizer": None}, "cannot be removed"),
        ({"optimizer": "sgd"}, "such as"),
    ],
)
def test_a_bad_change_changes_nothing(client, create, refused, change, word):
    before = create()
    with refused("alter_table", word):
        client.alter_table("t", **{"max_rows": 7, **change})
    assert client.table_info("t") == before


def test_a_fixed_table_takes_no_limits(client, create, refused):
    with refused("create_table", "max_rows", "rows="):
        create(rows=4, max_rows=2)


def test_counters(client, create):
    create()
    touch(client, 1, 2)
    client.lookup("t", [1, 1, 3, 4, 5], [5])
    info = client.table_info("t")
    assert (info.size, info.step, info.lookups, info.misses, info.version) == (2, 1, 5, 3, 1)
    assert info.bytes > 0


def test_keys_are_those_at_the_time_of_the_call(client, create, rng, table, refused):
    create()
    keys = np.unique(rng.integers(-(2**63), 2**63, 300_000))
    client.write("t", keys, np.ones((len(keys), 1)))
    next(client.keys("t"))  # abandoned

    listing, blocks = client.keys("t"), []
    touch(client, 0)
    for block in listing:
        blocks.append(block)
        client.delete("t", block)
    assert len(blocks) > 1
    assert_array_equal(np.sort(np.concatenate(blocks)), keys, strict=True)
    assert keys_of(client) == [0]
    assert keys_of(client, table) == [0, 1, 2, 3]
    with refused("'none'", code="NOT_FOUND"):
        client.keys("none")


def test_a_first_max_rows_keeps_the_rows_that_changed_last(serve, kill, tmp_path):
    server = serve(data_dir=tmp_path)
    client = so.connect(server.address)
    client.create_table("t", 1, optimizer=so.Sgd(1))
    for keys in (range(300), range(10), range(200, 210)):
        time.sleep(0.02)
        touch(client, *keys)
    assert server.stop() == 0
    server = serve(data_dir=tmp_path)
    client = so.connect(server.address)
    client.alter_table("t", max_rows=300)
    touch(client, *range(1000, 1285))
    kept = keys_of(client)
    assert set(kept) > {*range(200, 210), *range(1000, 1285)}
    assert len(set(kept) & set(range(10))) == 5
    kill(server)
    assert keys_of(so.connect(serve(data_dir=tmp_path).address)) == kept


def test_a_copy_that_nothing_can_refresh_keeps_its_rows(client, create, serve, tmp_path):
    create(ttl=2)
    touch(client, 1)
    client.export_tables("t", tmp_path / "t")
    assert client.import_table("copy", tmp_path / "t", dtype="int8").info.ttl is None
    loaded = so.connect(serve(load=tmp_path / "t").address)
    time.sleep(2.3)
    loaded.export_tables("t", tmp_path / "again")
    assert client.import_table("again", tmp_path / "again").info.size == 1
    assert keys_of(client, "copy") == keys_of(loaded) == [1]


def test_deleted_rows_give_their_memory_back(client):
    client.create_table("t", 256)
    rows = np.arange(8192, dtype=np.float32)[:, None].repeat(256, 1)
    client.write("t", np.arange(8192), rows)
    full = client.table_info("t").bytes
    client.delete("t", np.flatnonzero(np.arange(8192) % 8))
    deadline = time.monotonic() + 60
    while client.table_info("t").bytes > full / 2:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert_array_equal(client.read("t", np.arange(0, 8192, 8)), rows[::8])
