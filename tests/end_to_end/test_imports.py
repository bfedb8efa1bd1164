"""Imports of arrays and of other programs' files, and of damaged ones."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from safetensors.torch import save_file as save_tensors

import sparseops as so
import sparseops.torch as sot


def rows_of(client, table):
    return client.read(table, np.arange(client.table_info(table).size))


@pytest.fixture
def matrix(rng):
    """Of several blocks."""
    return rng.standard_normal((20_001, 19))


@pytest.fixture
def sharded(tmp_path, w):
    save_file({"w": w + 1, "bias": w[0]}, tmp_path / "part-1.safetensors")
    save_file({"v": w.astype(np.float16)}, tmp_path / "part-2.safetensors")
    parts = {"w": "part-1.safetensors", "bias": "part-1.safetensors", "v": "part-2.safetensors"}
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": parts}))
    return index


@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        (lambda x: x, "float32"),
        (lambda x: x.astype(np.float32), "float32"),
        (lambda x: x.astype(np.float16), "float16"),
        (lambda x: x.astype(ml_dtypes.bfloat16)[:, ::2], "bfloat16"),
        (lambda x: x.astype(">f4"), "float32"),
        (np.asfortranarray, "float32"),
        (lambda x: x[::-2, 3:], "float32"),
        (lambda x: x[:0], "float32"),
        (lambda x: x[:3].astype(int).tolist(), "float32"),
        (lambda x: torch.from_numpy(x).requires_grad_().T, "float32"),
    ],
)
def test_arrays(client, matrix, form, dtype):
    source = form(matrix)
    assert client.import_table("t", source).info.dtype == dtype
    expected = source.detach().numpy() if torch.is_tensor(source) else source
    assert_array_equal(rows_of(client, "t"), np.array(expected, np.float32), strict=True)


def test_bad_arrays(client, refused, w):
    with refused("import_table: source has shape [2]"):
        client.import_table("t", w[0])
    with refused("import_table: source", "complex"):
        client.import_table("t", w * 1j)
    with refused("tensor is for files"):
        client.import_table("t", w, tensor="w")
    with refused("dim = 0"):
        client.import_table("t", w[:, :0])
    with refused("rows[1]", "float32"):
        client.import_table("t", np.float64([[1], [1e39]]))
    with refused("int3"):
        client.import_table("t", w, dtype="int3")
    assert client.tables() == []


@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8", ">f2", ">f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("version", [1, 2, 3])
def test_npy_as_numpy_saves_it(client, tmp_path, matrix, dtype, order, version):
    saved = matrix.astype(dtype, order=order)
    with open(tmp_path / "m.npy", "wb") as file:
        np.lib.format.write_array(file, saved, (version, 0))
    client.import_table("t", tmp_path / "m.npy")
    assert_array_equal(rows_of(client, "t"), saved.astype(np.float32))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8", "int4"])
def test_the_conversion_error_is_reported(client, matrix, dtype):
    result = client.import_table("t", matrix, dtype=dtype)
    errors = rows_of(client, "t") - matrix
    assert result.max_error == pytest.approx(np.abs(errors).max())
    assert result.rms_error == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert 0 < result.rms_error < 0.1


def test_an_imported_table_trains_from_its_rows(client, backend, w):
    assert client.import_table("t", w, optimizer=so.Ftrl(0.1)).info.device == backend.device
    client.update("t", [0], [[1e-6, 1e-6]])
    np.testing.assert_allclose(rows_of(client, "t"), w, rtol=1e-4)
    assert client.import_table("u", w, device="cpu").info.device == client.last_device == "cpu"


def test_sharded_safetensors(client, sharded, refused, w):
    results = client.import_tables(sharded)
    assert {name: r.info.dtype for name, r in results.items()} == {"w": "float32", "v": "float16"}
    client.import_table("t", os.fsencode(sharded), tensor="w")
    assert_array_equal(rows_of(client, "t"), w + 1)
    assert_array_equal(rows_of(client, "v"), w)
    with refused(sharded.name, "name one tensor", "'v'", "'w'"):
        client.import_table("u", sharded)
    with refused(sharded.name, "no tensor 'x'", code="NOT_FOUND"):
        client.import_table("u", sharded, tensor="x")


def test_a_set_is_imported_whole_or_not_at_all(client, sharded, refused, table):
    with refused(sharded.name, "'w'", code="ALREADY_EXISTS"):
        client.import_tables(sharded)
    assert client.tables() == [table]


@pytest.mark.parametrize("rows", [4, 1 << 21])
def test_a_repeated_import_changes_nothing(client, refused, rows):
    source = np.broadcast_to(np.float32(1), (rows, 8))
    client.import_table("t", source, replace=True, request_id=f"import-{rows}")
    assert not client.last_repeated
    again = client.import_table("t", source, replace=True, request_id=f"import-{rows}")
    assert (again.info.version, client.last_repeated) == (1, True)
    with refused("'t'", code="ALREADY_EXISTS") as caught:
        client.import_table("t", source)
    assert caught.value.request_id


class TestEveryTensorIsUsedOrNamed:
    ROWS = np.float32([[10], [20], [50]])

    @pytest.fixture
    def path(self, tmp_path):
        return tmp_path / "model.safetensors"

    @pytest.mark.parametrize("prefix", ["", "towers.user."])
    def test_a_keyed_modules_state_dict(self, client, serve, path, prefix):
        bag = sot.EmbeddingBag(None, 1, client=client, table="source", optimizer=None)
        client.write("source", [1, 2, 5], self.ROWS)
        save_tensors(bag.state_dict(prefix=prefix), path)
        name = prefix + "weight"
        client.import_table("only", path)
        client.import_table("named", path, tensor=name)
        assert client.import_tables(path)[name].skipped == ()
        loaded = so.connect(serve(load=path).address)
        for reader, table in (client, "only"), (client, "named"), (client, name), (loaded, name):
            assert reader.lookup(table, [1, 2, 0]).tolist() == [[10], [20], [0]]

    @pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
    def test_keys_of_many_blocks_over_shards(self, serve, path, matrix, rng, dtype):
        keys = np.iinfo(dtype).max - rng.permutation(len(matrix)).astype(dtype) * dtype(7)
        save_file({"e.weight": matrix, "e.keys": keys}, path)
        client = so.connect([serve(shard=f"{i}/2").address for i in range(2)])
        client.import_table("t", path)
        assert_array_equal(client.read("t", keys, missing="error"), matrix.astype(np.float32))

    def test_an_export_that_was_edited(self, client, refused, path):
        client.create_table("t", 1, optimizer=so.Adagrad(1))
        client.write("t", [1, 2, 5], self.ROWS)
        client.export_tables("t", path)
        with safe_open(path, "np") as file:
            tensors, metadata = load_file(path), file.metadata()
        save_file(tensors | {"more": self.ROWS}, path, metadata)
        with refused("'more' is not in its manifest", code="DATA_LOSS"):
            client.import_tables(path, replace=True)
        save_file(tensors, path)
        client.import_table("u", path, tensor="t")
        assert client.lookup("u", [1, 2]).tolist() == [[10], [20]]

    @pytest.mark.parametrize(
        ("keys", "words"),
        [
            (np.int64([1, 2]), "of shape [3]"),
            (np.int64([[1], [2], [5]]), "of shape [3]"),
            (np.float32([1, 2, 5]), "'F32'"),
            (np.uint16([1, 2, 5]), "'U16'"),
            (np.int64([1, 2, 1]), "repeated"),
        ],
    )
    def test_keys_that_do_not_fit(self, client, refused, path, keys, words):
        save_file({"e.weight": self.ROWS, "e.keys": keys}, path)
        with refused(words):
            client.import_table("t", path, tensor="e.weight")
        assert client.tables() == []

    def test_keys_under_another_name(self, client, refused, path):
        save_file({"vectors": self.ROWS, "ids": np.int64([1, 2, 5])}, path)
        with refused("'ids'", "'vectors.keys'"):
            client.import_table("t", path)
        assert client.import_table("t", path, tensor="vectors").info.rows == 3

    @pytest.mark.parametrize(
        "dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.int8, torch.uint8, torch.int32]
    )
    def test_a_scale_is_not_taken_for_its_matrix(self, client, refused, path, dtype):
        save_tensors({"w": torch.ones(3, 4).to(dtype), "w_scale": torch.ones(3, 1)}, path)
        for tensor in None, "w":
            with refused("'w' (", "[3, 4]"):
                client.import_table("t", path, tensor=tensor)
        with refused("'w' (", "[3, 4]"):
            client.import_tables(path)
        assert client.tables() == []
        assert client.import_table("t", path, tensor="w_scale").info.dim == 1

    def test_what_is_no_table_is_named(self, client, serve, path):
        others = {"e.bias": np.ones(3), "position_ids": np.int64([[0, 1, 2]])}
        save_file({"e.weight": self.ROWS, **others}, path)
        assert client.import_table("t", path).skipped == tuple(others)
        assert client.import_tables(path)["e.weight"].skipped == tuple(others)
        assert "skipped 'e.bias'" in serve(load=path).log

    def test_a_part_has_more_than_its_index_says(self, client, refused, sharded, w):
        part = sharded.with_name("part-2.safetensors")
        save_file({"v": w, "v.keys": np.int64([9, 8, 7, 6])}, part)
        client.import_table("t", sharded, tensor="v")
        assert_array_equal(client.read("t", [6]), w[3:])
        save_file({"v": w, "w": w}, part)
        with refused("'w' is in both", code="DATA_LOSS"):
            client.import_tables(sharded)

    @pytest.mark.parametrize(
        ("contents", "words"),
        [
            (b"PAR1" + bytes(20), "Parquet"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
            (b"the 0.418 0.24968\n", "starts with 'the 0.418"),
            (b"1,2\n", "not a safetensors or .npy file"),
        ],
    )
    def test_another_format_is_named(self, client, refused, path, contents, words):
        path.write_bytes(contents)
        with refused(path.name, words):
            client.import_tables(path)


# https://github.com/tensorflow/tensorflow/issues/20635
class TestBadFiles:
    @pytest.fixture
    def rejected(self, client, table, w):
        """Replaces the table from a file, which must fail and leave it as it was."""

        def expect(path, *words, codes=("INVALID_ARGUMENT", "DATA_LOSS"), **options):
            with pytest.raises(so.Error) as caught:
                client.import_table(table, path, replace=True, **options)
            assert caught.value.code in codes, caught.value
            for word in words or [path.name]:
                assert word in str(caught.value)
            assert_array_equal(rows_of(client, table), w)
            assert client.last_versions == [1]

        return expect

    @pytest.fixture
    def export(self, client, tmp_path):
        client.create_table("new", 2, optimizer=so.Adagrad(0.1), max_rows=9, admit_after=2)
        for keys in [1, 2], [1, 2], [3, 1]:
            client.update("new", keys, [[1, 2], [3, 4]])
        client.export_tables("new", tmp_path / "new.safetensors")
        return tmp_path / "new.safetensors"

    def test_a_missing_file_or_part(self, rejected, sharded, tmp_path):
        rejected(tmp_path / "none.npy", codes=["NOT_FOUND"])
        (tmp_path / "part-2.safetensors").unlink()
        rejected(sharded, "part-2.safetensors", codes=["NOT_FOUND"], tensor="w")

    def test_a_file_cut_anywhere(self, rejected, export, tmp_path, w):
        np.save(tmp_path / "w.npy", w)
        for path in export, tmp_path / "w.npy":
            whole = path.read_bytes()
            for size in reversed(range(len(whole))):
                path.write_bytes(whole[:size])
                rejected(path, **({"codes": ["DATA_LOSS"]} if size == len(whole) - 1 else {}))

    def test_a_bit_flipped_in_any_byte_of_an_export(self, rejected, export, rng):
        whole = export.read_bytes()
        for position in range(len(whole)):
            damaged = bytearray(whole)
            damaged[position] ^= 1 << int(rng.integers(8))
            export.write_bytes(damaged)
            rejected(export)

    def test_a_nul_in_the_padding_of_a_header(self, rejected, tmp_path):
        header = b'{"w":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}} \0      '
        path = tmp_path / "w.safetensors"
        path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
        rejected(path, "JSON")

    def test_a_flip_in_the_last_of_many_blocks(self, client, rejected, matrix, tmp_path):
        path = tmp_path / "large.safetensors"
        client.import_table("large", matrix)
        client.export_tables("large", path)
        damaged = bytearray(path.read_bytes())
        damaged[-4] ^= 1
        path.write_bytes(damaged)
        rejected(path, path.name, "checksum", codes=["DATA_LOSS"])

    @pytest.mark.parametrize(
        ("saved", "word"),
        [
            (np.ones(4), "[4]"),
            (np.ones((2, 2, 2)), "[2, 2, 2]"),
            (np.ones((2, 2), int), "2-D float"),
            (np.ones((2, 0)), "dim = 0"),
        ],
    )
    def test_a_wrong_shape(self, rejected, tmp_path, saved, word):
        np.save(tmp_path / "x.npy", saved)
        save_file({"x": saved}, tmp_path / "x.safetensors")
        for name in "x.npy", "x.safetensors":
            rejected(tmp_path / name, name, word)


class TestLongTransfers:
    ENDLESS = np.broadcast_to(np.float32(1), (1 << 22, 64))  # 1 GiB that takes no memory

    def test_an_absent_server_is_named(self, tmp_path, refused, w):
        client = so.connect(f"unix:{tmp_path}/none", connect_timeout=0)
        with refused("/none", code="UNAVAILABLE"):
            client.import_table("t", w)
        with refused("/none", code="UNAVAILABLE"):
            client.export_tables("t", tmp_path / "t")

    def test_a_stalled_server_times_out(self, server, client, frozen, refused, table, tmp_path):
        impatient = client.with_timeout(0.1)
        with frozen(server):
            with refused("0.1 s", code="DEADLINE_EXCEEDED"):
                impatient.import_table("t", self.ENDLESS[: 1 << 18])
            with refused("t.safetensors", "0.1 s", code="DEADLINE_EXCEEDED"):
                impatient.export_tables(table, tmp_path / "t.safetensors")
        assert client.tables() == [table]

    def test_ctrl_c_stops_an_import_that_never_waits_long(self, client):
        # The timer can only run because the call has released the GIL.
        timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            timer.start()
            with pytest.raises(KeyboardInterrupt):
                client.import_table("t", self.ENDLESS, dtype="int4")
        finally:
            signal.signal(signal.SIGINT, previous)
        assert client.tables() == []

    def test_the_client_holds_no_copy(self, serve, run_python, tmp_path):
        script = """
            import re, sys
            import numpy as np
            import sparseops as so

            def peak_mib():
                status = open("/proc/self/status").read()
                return int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) >> 10

            client = so.connect(sys.argv[1])
            before = peak_mib()
            client.import_table("t", np.broadcast_to(np.float32(1), (1 << 20, 64)))
            client.export_tables("t", sys.argv[2])
            client.import_tables(sys.argv[2], replace=True)
            print(peak_mib() - before)
        """
        server = serve(device="cpu")
        assert int(run_python(script, server.address, str(tmp_path / "256MiB"))) < 128
        (tmp_path / "256MiB").unlink()

    def test_progress_is_shown_only_on_a_terminal(self, server, client, tmp_path):
        script = f"""if True:
            import numpy as np, sparseops as so
            client = so.connect({server.address!r})
            client.import_table("t", np.ones((4096, 64)), replace=True)
            client.export_tables("t", {str(tmp_path / "t")!r})
        """
        command = [sys.executable, "-c", script]
        env = {**os.environ, "PYTHONPATH": os.path.dirname(so.__path__[0])}
        assert subprocess.check_output(command, env=env, stderr=subprocess.STDOUT) == b""
        screen, terminal = pty.openpty()
        with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
            subprocess.run(command, env=env, stderr=stderr, check=True)
            text = shown.read(4096).decode()
        assert "\rimporting: 50% of 2.0 MiB" in text
        assert text.endswith("\rexporting: 100% of 1.0 MiB\r\x1b[K")
