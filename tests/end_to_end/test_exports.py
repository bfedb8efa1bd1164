"""An export is one consistent cut, and imports again to a table that behaves the same."""

import os
import stat
import struct
import threading

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file

import sparseops as so

DIM = 5
SLOTS = {
    so.Sgd(0.1): [],
    so.Momentum(0.1, 0.9): ["accum"],
    so.Adagrad(0.1): ["accum"],
    so.RowwiseAdagrad(0.1): ["accum"],
    so.Adam(0.1): ["m", "v"],
    so.Ftrl(0.1, l1=0.01): ["accum", "linear"],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "export.safetensors"


def train(client, tables, rng, steps=4, keys=40):
    for _ in range(steps):
        batch = rng.integers(keys, size=12), rng.standard_normal((12, DIM))
        for table in tables:
            client.update(table, *batch)


def keys_of(client, table):
    return sorted(key for block in client.keys(table) for key in block.tolist())


def contents(path):
    """Without the clock and its stamps, which differ from table to table."""
    return {name: x.tobytes() for name, x in load_file(path).items() if "changed" not in name}


@pytest.mark.parametrize("rows", [40, None])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("optimizer", SLOTS, ids=lambda optimizer: optimizer.name)
def test_an_imported_export_trains_on_identically(client, path, rng, rows, dtype, optimizer):
    client.create_table("a", DIM, rows, dtype, optimizer, so.Normal(1, seed=3))
    train(client, ["a"], rng)
    client.export_tables("a", path)

    stored, keys = load_file(path), keys_of(client, "a")
    assert stored["a"].dtype == {"bfloat16": ml_dtypes.bfloat16}.get(dtype, dtype)
    assert_array_equal(stored["a"].astype(np.float32), client.read("a", keys))
    assert list(stored.get("a.keys", range(40))) == keys
    for slot in SLOTS[optimizer]:
        assert_array_equal(stored[f"a.{slot}"], client.read("a", keys, slot))

    result = client.import_table("b", path)
    assert (result.max_error, result.rms_error) == (0, 0)
    for field in "dim", "rows", "dtype", "optimizer", "init", "size", "step":
        assert getattr(result.info, field) == getattr(client.table_info("a"), field)
    train(client, ["a", "b"], rng)
    for slot in None, *SLOTS[optimizer]:
        assert_array_equal(client.read("b", range(40), slot), client.read("a", range(40), slot))


@pytest.mark.parametrize("rows", [30_000, None, 0])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8", "int4"])
def test_rows_of_many_blocks_come_back_bit_for_bit(client, path, rng, rows, dtype):
    keys = rng.integers(-(2**63), 2**63, 30_000) if rows is None else np.arange(rows)
    client.create_table("a", 33, rows, dtype)
    client.write("a", keys, rng.standard_normal((len(keys), 33)))
    before = client.read("a", keys)
    client.export_tables(["a"], path)
    first = contents(path)

    assert client.import_tables(path, replace=True)["a"].info.version == 2
    assert_array_equal(client.read("a", keys), before)
    client.export_tables(["a"], path)
    assert contents(path) == first
    assert os.listdir(path.parent) == [path.name]


def test_admission_counts_and_the_order_of_eviction_survive(client, path, rng):
    limits = {"max_rows": 20, "ttl": 1000, "admit_after": 3}
    client.create_table("a", DIM, optimizer=so.Sgd(0.1), **limits)
    train(client, ["a"], rng, steps=20, keys=60)
    client.export_tables("a", path)
    assert len(load_file(path)["a.candidates"]) > 0
    info = client.import_table("b", path).info
    assert limits.items() <= vars(info).items()
    for _ in range(20):
        train(client, ["a", "b"], rng, steps=1, keys=60)
        assert keys_of(client, "b") == keys_of(client, "a")
    assert client.table_info("b").evictions > 20


def test_several_tables_are_one_cut_while_updates_go_on(client, path):
    keys = np.arange(50_000)
    client.create_table("fixed", 16, len(keys), optimizer=so.Sgd(1))
    client.create_table("keyed", 16, optimizer=so.Sgd(1))
    # Rows at both ends of both tables count the updates.
    batch = ["fixed", "keyed"], [0, keys[-1]] * 2, np.full((2, 32), -1), [1] * 4
    client.write("keyed", keys, np.zeros((len(keys), 16)))
    stop = threading.Event()

    def update():
        while not stop.is_set():
            client.update(*batch)

    thread = threading.Thread(target=update)
    thread.start()
    counts = set()
    try:
        while len(counts) < 5:
            assert thread.is_alive()
            client.export_tables(["fixed", "keyed"], path)
            stored = load_file(path)
            (count,) = np.unique([stored[name][[0, -1]] for name in ("fixed", "keyed")])
            counts.add(count)
    finally:
        stop.set()
        thread.join()
    assert [r.info.step for r in client.import_tables(path, replace=True).values()] == [count] * 2


def test_an_import_can_change_the_optimizer_or_quantize(client, path, rng, refused):
    client.create_table("a", DIM, optimizer=so.Adagrad(0.1))
    train(client, ["a"], rng)
    client.export_tables("a", path)
    keys = keys_of(client, "a")

    assert client.import_table("same", path, optimizer=so.Adagrad(0.5)).info.step == 4
    assert client.table_info("same").optimizer == so.Adagrad(0.5)
    assert_array_equal(client.read("same", keys, "accum"), client.read("a", keys, "accum"))

    assert client.import_table("other", path, optimizer=so.Momentum(0.1, 0.9)).info.step == 0
    assert not client.read("other", keys, "accum").any()
    assert_array_equal(client.read("other", keys), client.read("a", keys))

    result = client.import_table("small", path, dtype="int8")
    assert (result.info.dtype, result.info.optimizer) == ("int8", None)
    assert keys_of(client, "small") == keys
    with refused(path.name, "int8", "no optimizer"):
        client.import_table("trained", path, dtype="int8", optimizer=so.Sgd(1))


def test_any_table_name_can_be_exported(client, path, refused):
    names = ["a", "a.keys", "__metadata__", 'é "/\\']
    for value, name in enumerate(names):
        client.create_table(name, 1)
        client.write(name, [7], [[value]])
    client.export_tables(names, path)
    with safe_open(path, "np") as file:
        assert file.get_tensor(names[3]) == 3
    assert list(client.import_tables(path, replace=True)) == names
    assert client.lookup(names, [7] * 4, [1] * 4).tolist() == [[0, 1, 2, 3]]
    client.import_table("one", path, tensor="a.keys")
    assert client.read("one", [7]) == 1
    with refused(path.name, "name one table"):
        client.import_table("two", path)


def test_a_refused_export_names_the_path_and_leaves_nothing(client, table, path, refused):
    with refused(path.name, "'nothing'", code="NOT_FOUND"):
        client.export_tables([table, "nothing"], path)
    with refused("nowhere/x", code="NOT_FOUND"):
        client.export_tables(table, path.parent / "nowhere/x")
    with refused("export_tables: path", "NUL"):
        client.export_tables(table, f"{path}\0x")
    assert os.listdir(path.parent) == []


def test_an_export_replaces_only_a_regular_file(client, table, path, refused):
    os.mkfifo(path)
    for target in path, path.parent:
        with refused(target.name, "not a regular file"):
            client.export_tables(table, target)
    assert path.is_fifo()


class TestNothingElseChanges:
    NOBODY = 65534

    @pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
    def test_the_mode_stays(self, client, table, path, mode):
        path.touch()
        path.chmod(mode)
        client.export_tables(table, path)
        assert stat.S_IMODE(path.stat().st_mode) == mode

    def test_a_new_file_follows_the_umask(self, client, table, path):
        client.export_tables(table, path)
        (plain := path.with_name("plain")).touch()
        assert path.stat().st_mode == plain.stat().st_mode

    def test_an_access_control_list_stays(self, client, table, path):
        entries = [(1, 6, -1), (2, 4, self.NOBODY), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
        path.touch()
        try:
            os.setxattr(path, "system.posix_acl_access", acl)
        except OSError:
            pytest.skip("the file system has no access control lists")
        client.export_tables(table, path)
        assert os.getxattr(path, "system.posix_acl_access") == acl

    @pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
    def test_the_owner_and_group_stay(self, client, table, path):
        path.touch()
        os.chown(path, self.NOBODY, self.NOBODY - 1)
        client.export_tables(table, path)
        assert (path.stat().st_uid, path.stat().st_gid) == (self.NOBODY, self.NOBODY - 1)

    def test_a_read_only_file_is_refused(self, server, table, path, run_python):
        script = f"""
            import os, sys
            import sparseops as so

            client = so.connect(sys.argv[1])
            os.chdir(sys.argv[2])
            if os.geteuid() == 0:
                os.seteuid({self.NOBODY})
            client.export_tables("w", "new")
            try:
                client.export_tables("w", "{path.name}")
            except so.Error as error:
                print(error.code)
        """
        path.write_bytes(b"old")
        path.chmod(0o444)
        path.parent.chmod(0o777)
        assert run_python(script, server.address, str(path.parent)) == "PERMISSION_DENIED"
        assert path.read_bytes() == b"old"

    @pytest.mark.parametrize("exists", [True, False])
    def test_symbolic_links_are_written_through(self, client, table, tmp_path, w, exists):
        (tmp_path / "days").mkdir()
        (tmp_path / "days/latest").symlink_to("1")
        (tmp_path / "link").symlink_to("days/latest")
        if exists:
            (tmp_path / "days/1").touch()
        client.export_tables(table, tmp_path / "link")
        assert_array_equal(load_file(tmp_path / "days/1")[table], w)
        assert (tmp_path / "link").is_symlink()
        assert sorted(os.listdir(tmp_path / "days")) == ["1", "latest"]

    def test_a_hard_link_keeps_the_old_contents(self, client, table, path):
        path.write_bytes(b"old")
        (backup := path.with_name("backup")).hardlink_to(path)
        client.export_tables(table, path)
        assert backup.read_bytes() == b"old" != path.read_bytes()

    def test_an_open_descriptor_is_not_replaced(self, client, table, path, refused):
        with open(path, "wb") as file, refused("not a regular file"):
            client.export_tables(table, f"/dev/fd/{file.fileno()}")
        assert path.read_bytes() == b""


# https://github.com/tensorflow/tensorflow/issues/6644
class TestOverwriting:
    @pytest.fixture
    def nines(self, serve, path, w):
        """A server whose table, saved as `w`, now is large and all 9."""
        server = serve()
        client = so.connect(server.address)
        client.import_table("w", w)
        client.export_tables("w", path)
        client.import_table("w", np.broadcast_to(np.float32(9), (1 << 23, 2)), replace=True)
        return server

    def test_a_killed_server_leaves_the_old_file(self, nines, path, w, run_python):
        script = """
            import os, signal, sys
            import sparseops as so

            server = iter([int(sys.argv[2])])  # gives the pid once, however often the timer fires

            def kill_once_writing(*_):
                if int(open("/proc/self/io").read().split()[3]) > 1 << 20:  # bytes written
                    for pid in server:
                        os.kill(pid, signal.SIGKILL)

            signal.signal(signal.SIGALRM, kill_once_writing)
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
            try:
                while True:
                    so.connect(sys.argv[1], retry=False).export_tables("w", sys.argv[3])
            except so.Error as error:
                print(error.code, error)
            signal.setitimer(signal.ITIMER_REAL, 0)
        """
        output = run_python(script, nines.address, str(nines.pid), str(path))
        assert output.startswith(f"UNAVAILABLE '{path}'")
        stored = load_file(path)["w"]
        assert np.array_equal(stored, w) or (stored == 9).all()
        assert os.listdir(path.parent) == [path.name]

    def test_a_file_size_limit_leaves_the_old_file(self, nines, path, w, run_python):
        script = """
            import resource, sys
            import sparseops as so

            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
            try:
                so.connect(sys.argv[1]).export_tables("w", sys.argv[2])
            except so.Error as error:
                print(error)
        """
        assert run_python(script, nines.address, str(path)).startswith(f"cannot write '{path}'")
        assert_array_equal(load_file(path)["w"], w)
        assert os.listdir(path.parent) == [path.name]

    def test_a_reader_gets_the_old_file_or_the_new(self, nines, path, w):
        client = so.connect(nines.address)
        writer = threading.Thread(target=client.export_tables, args=("w", path))
        writer.start()
        while True:
            finished = not writer.is_alive()
            size = client.import_table("copy", path, replace=True).info.size
            assert_array_equal(client.read("copy", [0, size - 1]), w[::3] if size == 4 else 9)
            if finished:
                break
        assert size == 1 << 23
