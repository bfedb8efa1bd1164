"""Imports of blocks that Python yields."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import sparseops as so
from sparseops._blocks import Header


def columns_of(arrays):
    return {name: (array.dtype, array.shape) for name, array in arrays.items()}


def test_every_column_of_an_export(target, rng):
    info = target.create_table("t", 40, optimizer=so.Adagrad(lr=0.1), ttl=1e6, admit_after=2)
    keys = rng.permutation(50_000)[:9000]
    rows, accum = rng.random((2, 9000, 40), np.float32)
    whole = {"rows": torch.from_numpy(rows), "keys": keys, "accum": accum, "changed": keys}
    waiting = {"candidates": np.array([[-5, 1, 0]])}

    def blocks():
        for part in (slice(0, 10), slice(0, 0), slice(10, None)):
            assert target.table_info("t").size == 0
            yield {name: column[part] for name, column in whole.items()}
        yield {}
        yield waiting

    header = Header.of(info, columns_of(whole | waiting), step=7, clock=60_000)
    after = target._import_blocks("t", header, blocks, replace=True).info
    assert (after.size, after.step, after.ttl, after.optimizer) == (9000, 7, 1e6, info.optimizer)
    assert_array_equal(target.read("t", keys), rows)
    assert_array_equal(target.read("t", keys, "accum"), accum)
    target.update("t", [-5], rows[:1])
    assert target.table_info("t").size == 9001


def test_a_failure_imports_nothing(target, refused, w):
    whole = {"rows": w, "keys": np.arange(4)}
    header = Header(columns_of(whole), dim=2)
    error = KeyboardInterrupt()

    def interrupted():
        yield whole
        raise error

    with pytest.raises(KeyboardInterrupt) as caught:
        target._import_blocks("t", header, interrupted)
    assert caught.value is error
    for blocks, words in [
        ([], "lack the last 4"),
        ([whole, whole], "more of 'rows'"),
        ([whole | {"keys": np.arange(3)}], "as many entries"),
        ([whole | {"m": w}], "no column 'm'"),
    ]:
        with refused(words):
            target._import_blocks("t", header, blocks.copy)
    assert target.tables() == []


def test_a_retry_starts_the_blocks_again(serve, kill, tmp_path, w):
    flags = {"listen": f"unix:{tmp_path}/s"}
    servers = [serve(**flags)]
    client = so.connect(servers[0].address)
    client.tables()

    def blocks():
        yield {"rows": w[:2]}
        if len(servers) == 1:
            kill(servers[0])
            servers.append(serve(**flags))
        yield {"rows": w[2:]}

    client._import_blocks("t", Header(columns_of({"rows": w}), dim=2, rows=4), blocks)
    assert_array_equal(client.read("t", range(4)), w)
