import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sparseops as so

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.parametrize("backend", ["cpu"], indirect=True),
]


def fill(client, name, value):
    client.import_table(name, np.full((30, 1), value, np.float32), optimizer=so.Adagrad(0.5))


def start(serve, folder, shards):
    servers = [serve(shard=f"{i}/{shards}", data_dir=folder / str(i)) for i in range(shards)]
    return servers, so.connect([server.address for server in servers])


@pytest.mark.parametrize("shards", [1, 3])
def test_a_renamed_table_keeps_all_through_restarts(serve, kill, tmp_path, shards):
    servers, client = start(serve, tmp_path, shards)
    fill(client, "ads", 1)
    fill(client, "ads-new", 2)
    client.update("ads-new", [0, 1, 2], np.ones((3, 1), np.float32))
    rows = client.read("ads-new", range(30)).tolist()
    for _ in range(2):
        client.rename_table("ads-new", "ads", replace=True, request_id="promote")
    for end in [kill, lambda server: server.stop(), kill]:
        info = client.table_info("ads")
        assert (client.tables(), info.version, info.step) == (["ads"], 2, 1)
        assert client.read("ads", range(30)).tolist() == rows
        for server in servers:
            end(server)
        servers, client = start(serve, tmp_path, shards)


@pytest.mark.parametrize("shards", [1, 3])
def test_lookups_see_the_old_table_or_the_new(serve, tmp_path, shards):
    _, client = start(serve, tmp_path, shards)
    fill(client, "ads", 0)

    def promote():
        for value in range(1, 21):
            fill(client, "new", value)
            client.rename_table("new", "ads", replace=True)

    promoting = threading.Thread(target=promote)
    promoting.start()
    while promoting.is_alive():
        assert len(np.unique(client.lookup("ads", range(30)))) == 1
    assert client.read("ads", [0]).tolist() == [[20]]


@pytest.mark.parametrize("shards", [1, 3])
def test_a_refused_renaming_changes_nothing(serve, tmp_path, refused, shards):
    _, client = start(serve, tmp_path, shards)
    fill(client, "a", 1)
    fill(client, "b", 2)
    with refused("already a table 'b'", code="ALREADY_EXISTS"):
        client.rename_table("a", "b")
    with refused("no table 'c'", code="NOT_FOUND"):
        client.rename_table("c", "b", replace=True)
    with refused("already named 'a'"):
        client.rename_table("a", "a", replace=True)
    with refused("name"):
        client.rename_table("a", "")
    assert client.lookup(["a", "b"], [0, 0], [1, 1]).tolist() == [[1, 2]]


@pytest.mark.parametrize("names", [[("a", "c"), ("b", "c")], [("a", "b"), ("b", "a")]])
def test_rivals_leave_one_whole_table(serve, tmp_path, names):
    _, client = start(serve, tmp_path, 3)
    for _ in range(30):
        fill(client, "a", 1)
        fill(client, "b", 2)
        for future in [client.futures.rename_table(*pair, replace=True) for pair in names]:
            future.result()
        [name] = client.tables()
        assert len(np.unique(client.read(name, range(30)))) == 1
        client.drop_table(name)


def test_an_update_that_races_it_is_on_all_shards_or_none(serve, tmp_path):
    servers, client = start(serve, tmp_path, 3)
    trainer = so.connect([server.address for server in servers])

    def train(started):
        for steps in range(10_000):
            try:
                trainer.update("a", range(30), -np.ones((30, 1)))
            except so.Error as error:
                return steps, error.code
            started.set()

    with ThreadPoolExecutor(1) as pool:
        for _ in range(30):
            client.create_table("a", 1, optimizer=so.Sgd(1))
            started = threading.Event()
            training = pool.submit(train, started)
            assert started.wait(60)
            client.rename_table("a", "b", replace=True)
            steps, code = training.result()
            assert code == "NOT_FOUND"
            assert (client.read("b", range(30)) == steps).all()
