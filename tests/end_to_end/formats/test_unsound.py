"""What release 0.3.0 accepted opens as it was, although it would be refused now."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from history import contents
from numpy.testing import assert_array_equal

import sparseops as so

FIXTURE = Path(__file__).parent / "version-1-unsound"


@pytest.fixture
def old(serve, tmp_path):
    data = shutil.copytree(FIXTURE / "data", tmp_path / "data")
    return so.connect(serve(data_dir=data).address)


def test_every_number_is_as_it_was_acknowledged(old):
    seen = contents(old)
    with np.load(FIXTURE / "expected.npz") as expected:
        assert sorted(seen) == sorted(expected)
        for name, value in seen.items():
            assert_array_equal(value, expected[name], name)


@pytest.mark.parametrize("repair", ["write", "delete"])
def test_a_ruined_row_is_named_and_can_be_repaired(old, refused, tmp_path, repair):
    path = tmp_path / "export"
    for name in old.tables():
        old.update(name, [0], [[1]])
        with refused("row of key 1"):
            old.update(name, [0, 1], [[1], [1]])
        old.export_tables([name], path)
        with refused("rows[1]" if name.endswith("imported") else "row of key 1"):
            old.import_table("copy", path, replace=True)

        old.write(name, [1], [[3]]) if repair == "write" else old.delete(name, [1])
        old.update(name, [0, 1], [[1], [1]])
        old.export_tables([name], path)
        old.import_table("copy", path, replace=True)
        assert np.isfinite(old.read("copy", [0, 1])).all()
