"""Success means that this change was applied to this table, once."""

import numpy as np
import pytest

import sparseops as so


def train(client, batches, name="t"):
    for batch in batches:
        client.update(name, [1], [[-1]], request_id=f"batch-{batch}")


@pytest.fixture
def create(client):
    return lambda name="t": client.create_table(name, 1, optimizer=so.Sgd(lr=1))


def test_a_job_runs_again_on_a_table_that_was_created_anew(client, create):
    for _ in range(2):
        create("again")
        for _ in range(2):
            for batch in range(3):
                client.update("again", [1], [[-1]], request_id=f"again-{batch}")
        assert client.read("again", [1]) == 3
        client.drop_table("again")


def test_an_imported_table_may_hold_the_change_so_its_repeat_is_refused(
    serve, refused, kill, tmp_path
):
    server = serve(data_dir=tmp_path / "data")
    client = so.connect(server.address)
    client.create_table("t", 1, optimizer=so.Sgd(lr=1))
    train(client, range(2))
    client.export_tables("t", tmp_path / "t")
    train(client, range(2, 4))
    client.import_tables(tmp_path / "t", replace=True)
    kill(server)
    client = so.connect(serve(data_dir=tmp_path / "data").address)
    for batch in (1, 2):
        with refused(f"batch-{batch}", "replaced", "new id", code="FAILED_PRECONDITION"):
            train(client, [batch])
    train(client, [4])
    assert client.read("t", [1]) == 3


def test_a_repeated_drop_leaves_a_later_table(client, create, refused):
    create()
    client.drop_table("t", request_id=(request_id := so.new_request_id()))
    create()
    with refused("dropped or replaced", code="FAILED_PRECONDITION"):
        client.drop_table("t", request_id=request_id)
    assert client.tables() == ["t"]


def test_a_change_is_compared_to_its_last_byte(client, refused):
    client.create_table("t", 64, optimizer=so.Sgd(lr=1))
    keys, rows = np.arange(100), np.zeros((100, 64), np.float32)
    other = rows.copy()
    other[-1, -1] = 7
    for change in [
        lambda rows, **id: client.write("t", keys, rows, **id),
        lambda rows, **id: client.update("t", keys, rows, **id),
        lambda rows, **id: client.import_table("t", rows, replace=True, **id),
    ]:
        change(rows, request_id=(request_id := so.new_request_id()))
        change(rows, request_id=request_id)
        assert client.last_repeated
        with refused("different change"):
            change(other, request_id=request_id)
        assert not client.read("t", keys).any()
