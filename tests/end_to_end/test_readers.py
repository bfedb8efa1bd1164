"""Imports with `keys`, and of the sources that Python reads through their own libraries."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import torch
from huggingface_hub import hf_hub_download
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.torch import save_file

import sparseops as so

COUNT = 9000  # several blocks
NUMBERS = np.arange(COUNT)[::-1] * 7 - 50
WORDS = [f"w{number}" for number in NUMBERS]


@pytest.fixture
def rows(rng):
    return rng.standard_normal((COUNT, 3), np.float32)


@pytest.mark.parametrize("ids", [NUMBERS.astype(np.int32), WORDS], ids=["integers", "strings"])
def test_keys(target, refused, rows, ids, tmp_path):
    np.save(tmp_path / "rows.npy", rows)
    for source in rows, torch.from_numpy(rows), pd.DataFrame(rows), tmp_path / "rows.npy":
        assert target.import_table("t", source, keys=ids, replace=True).info.size == COUNT
        assert_array_equal(target.read("t", ids), rows)
    with refused("keys has shape [8999]", "9000 rows"):
        target.import_table("u", rows, keys=ids[1:])
    with refused("keys has", "more than once, in rows 5 and 8999"):
        target.import_table("u", rows, keys=[*ids[:-1], ids[5]])
    assert target.tables() == ["t"]


def stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 1000)


def saved(write):
    return lambda table, path: write(table, str(path)) or path


TABLES = {
    "arrow": lambda table, _: pa.concat_tables([table[:5], table[5:5], table[5:]]),
    "pandas": lambda table, _: table.to_pandas(),
    "pandas of arrow": lambda table, _: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table, _: pl.from_arrow(table),
    "parquet": saved(lambda table, path: pq.write_table(table, path, row_group_size=5000)),
    "feather": saved(pa.feather.write_feather),
    "stream": saved(stream),
}


@pytest.fixture(params=TABLES)
def as_source(request, tmp_path):
    return lambda **columns: TABLES[request.param](pa.table(columns), tmp_path / "table")


def test_tables(client, as_source, rows):
    x, y, z = rows.T
    lists = pa.FixedSizeListArray.from_arrays(rows.ravel(), 3)
    categories = pa.array(WORDS).dictionary_encode()
    for columns, options, ids, skipped in [
        (
            {"title": WORDS, "item_id": NUMBERS, "v": list(rows), "p": x},
            {},
            NUMBERS,
            ("title", "p"),
        ),
        ({"v": lists, "name": categories}, {}, WORDS, ()),
        ({"movie": NUMBERS, "x": x, "y": y, "z": z}, {}, NUMBERS, ()),
        ({"x": x, "y": y, "z": z}, {}, range(COUNT), ()),
        ({"v": lists}, {"keys": WORDS}, WORDS, ()),
        (
            {"a": NUMBERS, "b": WORDS, "u": list(-rows), "v": lists},
            {"keys": "b", "tensor": "v"},
            WORDS,
            ("a", "u"),
        ),
    ]:
        result = client.import_table("t", as_source(**columns), replace=True, **options)
        assert (result.info.size, result.skipped) == (COUNT, skipped)
        assert_array_equal(client.read("t", ids, missing="error"), rows)


def test_a_column_of_tensors(client, w):
    client.import_table("t", pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(w)}))
    assert_array_equal(client.read("t", range(4)), w)


def test_bad_tables(client, as_source, refused, rows):
    good = rows.tolist()[:-1]
    for columns, words in [
        ({"v": [*good, None]}, "position [8999]"),
        ({"v": [*good, [1.0]]}, "1 values in row 8999, but 3"),
        ({"id": [*WORDS[:-1], None], "v": list(rows)}, "position [8999]"),
        ({"id": [*WORDS[:-1], WORDS[1]], "v": list(rows)}, f"{WORDS[1]!r} more than once"),
        ({"a": [1], "b": ["x"], "v": [[1.0]]}, "any of 'a', 'b'; name one with keys="),
        ({"u": [[1.0]], "v": [[1.0]]}, "name one with tensor="),
        ({"id": [1], "count": [2], "x": [1.0]}, "'count' of integers"),
        ({"id": [1.0], "x": [1.0]}, "floats in the column 'id'"),
        ({"text": ["a"]}, "no column of numbers"),
    ]:
        with refused(words):
            client.import_table("t", as_source(**columns))
    assert client.tables() == []


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 13, 2), pd.Index([9, 1, 4, 2]), list("abcd")])
def test_the_index_that_pandas_saved(client, tmp_path, w, index):
    pd.DataFrame(w, index, ["x", "y"]).to_parquet(tmp_path / "t.parquet")
    client.import_table("t", tmp_path / "t.parquet")
    assert_array_equal(client.read("t", index, missing="error"), w)


def test_npz(target, refused, rows, tmp_path):
    path = tmp_path / "t.npz"
    np.savez_compressed(path, ids=WORDS, vectors=np.asfortranarray(rows), bias=rows[0])
    assert target.import_table("t", path).skipped == ("bias",)
    assert_array_equal(target.read("t", WORDS), rows)
    np.savez(path, rows.astype(">f8"), NUMBERS)
    with refused("may have the keys of 'arr_0' in 'arr_1'"):
        target.import_table("u", path)
    target.import_table("u", path, keys="arr_1")
    assert_array_equal(target.read("u", NUMBERS), rows)
    np.savez(path, ids=np.array(WORDS, object), vectors=rows)
    with refused("pickled objects"):
        target.import_table("v", path)


@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch(client, refused, rows, tmp_path, zipped):
    path = tmp_path / "model.pt"
    half = torch.from_numpy(rows).bfloat16()
    state = {"a.weight": torch.nn.Parameter(half), "a.keys": torch.tensor(NUMBERS), "b": half[:2]}
    torch.save({"model": state, "epoch": 3}, path, _use_new_zipfile_serialization=zipped)
    with refused("name one with tensor=", "'model.a.weight'"):
        client.import_table("t", path)
    assert client.import_table("t", path, "model.a.weight").info.dtype == "bfloat16"
    assert_array_equal(client.read("t", NUMBERS), half.float())
    results = client.import_tables(path)
    assert list(results) == ["model.a.weight", "model.b"]
    assert results["model.b"].skipped == ("epoch",)
    assert_array_equal(client.read("model.b", [0, 1]), half[:2].float())


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_runs_no_code(client, refused, tmp_path):
    torch.save({"w": torch.ones(2, 2), "x": Toucher(tmp_path / "ran")}, tmp_path / "model.bin")
    with refused("model.bin", "more than weights"):
        client.import_table("t", tmp_path / "model.bin")
    assert not (tmp_path / "ran").exists()


def test_a_damaged_file(client, refused, rows, tmp_path):
    table = pa.table({"v": list(rows)})
    np.savez(tmp_path / "t.npz", rows)
    torch.save(torch.from_numpy(rows), tmp_path / "t.pt")
    pq.write_table(table, tmp_path / "t.parquet")
    pa.feather.write_feather(table, tmp_path / "t.arrow")
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-2000])
        with refused(path.name, "cannot be read"):
            client.import_table("t", path)
    assert client.tables() == []


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("sharded", [False, True])
def test_a_models_folder(client, refused, tmp_path, w, name, sharded):
    def save(*names):
        write = torch.save if name.endswith(".bin") else save_file
        tensors = {each: torch.tensor(w + i) for i, each in enumerate(names)}
        if not sharded:
            return write(tensors, tmp_path / name)
        for each, tensor in tensors.items():
            write({each: tensor}, tmp_path / each)
        index = {"weight_map": {each: each for each in names}}
        return (tmp_path / f"{name}.index.json").write_text(json.dumps(index))

    with refused("a folder without model.safetensors"):
        client.import_table("t", tmp_path)
    save("model.embed_tokens.weight", "lm_head.weight")
    assert client.import_table("t", tmp_path).skipped == ("lm_head.weight",)
    client.import_table("u", tmp_path, "lm_head.weight")
    assert_array_equal(client.lookup(["t", "u"], [0, 0], [1, 1]), [[*w[0], *w[0] + 1]])
    save("encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
    with refused("name one", "decoder.embed_tokens.weight"):
        client.import_table("v", tmp_path)


def test_a_real_model(client):
    try:
        path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    client.import_table("t", Path(path).parent)
    with safe_open(path, "numpy") as file:
        expected = file.get_tensor("embeddings.word_embeddings.weight")
    assert_array_equal(client.read("t", range(len(expected))), expected)


def test_a_missing_library_says_how_to_install_it(client, refused, tmp_path, monkeypatch):
    pq.write_table(pa.table({"x": [1.0]}), tmp_path / "t.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with refused("pip install 'sparseops[arrow]'", code="FAILED_PRECONDITION"):
        client.import_table("t", tmp_path / "t.parquet")
    assert isinstance(client.import_table("t", pd.DataFrame({"x": [1.0]})), so.ImportResult)
