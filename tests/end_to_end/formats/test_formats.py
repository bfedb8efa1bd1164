"""What each release stored opens whole in this one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from history import observe, update_with_id

import sparseops as so

pytestmark = pytest.mark.parametrize("version", [1])


@pytest.fixture
def fixture(version):
    return Path(__file__).parent / f"version-{version}"


def check(client, fixture):
    seen = observe(client)
    with np.load(fixture / "expected.npz") as expected:
        assert sorted(seen) == sorted(expected)
        for name, value in seen.items():
            if value.dtype.kind == "f":  # another machine may round the last bit differently
                np.testing.assert_allclose(value, expected[name], 1e-5, 1e-7, err_msg=name)
            else:
                np.testing.assert_array_equal(value, expected[name], name)


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_data_directory_opens(serve, fixture, tmp_path, rewritten):
    data = shutil.copytree(fixture / "data", tmp_path / "data")
    assert sum(log.stat().st_size for log in data.glob("log-*")) > 4096
    if rewritten:
        assert serve(data_dir=data).stop() == 0
    client = so.connect(serve(data_dir=data).address)
    for request_id in ("in-snapshot", "in-log"):
        update_with_id(client, request_id)
        assert client.last_repeated
    assert client.table_info("int8").version == 2
    check(client, fixture)


def test_an_export_imports(client, fixture):
    client.import_tables(fixture / "export.safetensors")
    check(client, fixture)


def test_its_tables_can_be_dropped_and_replaced_before_any_snapshot(serve, kill, fixture, tmp_path):
    data = shutil.copytree(fixture / "data", tmp_path / "data")
    server = serve(data_dir=data)
    client = so.connect(server.address)
    client.import_table("int8", np.float32([[1]]), replace=True)
    client.import_table("int8", np.float32([[2]]), replace=True)
    client.drop_table("adam")
    names = client.tables()
    kill(server)
    client = so.connect(serve(data_dir=data).address)
    assert client.tables() == names
    assert (client.table_info("int8").version, client.read("int8", [0])) == (4, 2)
