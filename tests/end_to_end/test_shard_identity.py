"""Shards that do not belong together are refused by name, and one can be restored."""

import contextlib
import json
import resource
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sparseops as so

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.parametrize("backend", ["cpu"], indirect=True),
]

KEYS = np.arange(30)
ON_SHARD_1 = so.shard_of(KEYS, 3) == 1
SPEC = {"dim": 1, "rows": 30, "optimizer": so.Sgd(lr=1), "exist_ok": True}


class Shards:
    def __init__(self, serve, folder):
        self.serve, self.folder = serve, folder
        folder.mkdir(exist_ok=True)
        self.servers = [self.start(i) for i in range(3)]

    def start(self, i):
        flags = {"data_dir": self.folder / f"data{i}", "listen": f"unix:{self.folder}/{i}"}
        return self.serve(shard=f"{i}/3", threads=2, **flags)

    def connect(self):
        return so.connect([server.address for server in self.servers])

    def restart(self, i, meanwhile=lambda data: None):
        self.servers[i].stop()
        meanwhile(self.folder / f"data{i}")
        time.sleep(0.03)
        self.servers[i] = self.start(i)

    @contextlib.contextmanager
    def full_disk(self, i):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(self.servers[i].pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        yield
        resource.prlimit(self.servers[i].pid, resource.RLIMIT_FSIZE, limits)

    def put_volume(self, i, other):
        self.restart(i, lambda data: (shutil.rmtree(data), shutil.copytree(other, data)))

    def cli(self, *words):
        program = Path(so.__file__).parents[2] / "bin/sparseops"
        address = ",".join(server.address for server in self.servers)
        command = [program, "--address", address, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.fixture
def shards(serve, tmp_path):
    return Shards(serve, tmp_path)


def train(client, steps):
    client.create_table("t", **SPEC)
    for _ in range(steps):
        client.update("t", KEYS, -np.ones((30, 1)))


def rows(client):
    return client.read("t", KEYS)[:, 0]


@pytest.mark.parametrize("volume", ["empty", "old", "foreign"])
def test_a_shard_on_the_wrong_volume_is_refused(shards, serve, refused, tmp_path, volume):
    trainer = shards.connect()
    train(trainer, 2)
    shards.restart(1, lambda data: shutil.copytree(data, tmp_path / "old"))
    train(trainer, 3)
    trainer.export_tables("t", tmp_path / "export")
    train(trainer, 2)
    if volume == "foreign":
        others = Shards(serve, tmp_path / "others")
        train(others.connect(), 7)
        others.servers[1].stop()
    (tmp_path / "empty").mkdir()
    shards.put_volume(1, tmp_path / ("others/data1" if volume == "foreign" else volume))

    words = {"empty": "lacks it", "old": "has only 2 of the", "foreign": "holds another table"}
    calls = [
        lambda: trainer.update("t", KEYS, np.ones((30, 1))),
        lambda: shards.connect().create_table("t", **SPEC),
        lambda: shards.connect().lookup("t", KEYS[ON_SHARD_1][:1]),
        lambda: shards.connect().write("t", [0], [[0]]),
        lambda: shards.connect().alter_table("t", optimizer=so.Sgd(lr=2)),
        lambda: shards.connect().table_info("t"),
        lambda: shards.connect().export_tables("t", tmp_path / "never"),
    ]

    def expect_refusal(call):
        with refused(
            f"shard 1/3 {words[volume]}", "restore FILE --shard 1", code="FAILED_PRECONDITION"
        ):
            call()

    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(expect_refusal, calls))
    status = shards.cli("status", "--json")
    assert status.returncode == 1
    assert words[volume] in json.loads(status.stdout)["disagreements"]["t"]

    with refused("shard 0 has lost no table", code="FAILED_PRECONDITION"):
        trainer.restore_shard(0, tmp_path / "export")
    plan = shards.cli("restore", tmp_path / "export", "--shard", 1, "--dry-run").stdout
    assert "would be rolled back from step 7 to step 5, by 2 updates" in plan
    assert shards.cli("restore", tmp_path / "export", "--shard", 1).returncode == 0
    shards.restart(1)
    train(trainer, 1)
    assert rows(shards.connect()).tolist() == np.where(ON_SHARD_1, 6, 8).tolist()
    assert shards.cli("status").returncode == 0


def test_a_restore_takes_only_an_export_of_that_table(shards, client, refused, tmp_path):
    many = shards.connect()
    train(many, 2)
    shards.restart(1, shutil.rmtree)
    train(client, 3)
    client.export_tables("t", tmp_path / "later")
    with refused("at step 3", "only at 2"):
        many.restore_shard(1, tmp_path / "later")
    client.import_table("t", np.ones((30, 2)), replace=True)
    client.export_tables("t", tmp_path / "other")
    with refused("not an export of table 't'"):
        many.restore_shard(1, tmp_path / "other")


def test_a_restore_refuses_an_earlier_table_of_the_same_name(shards, refused, tmp_path):
    client = shards.connect()
    train(client, 1)
    client.export_tables("t", tmp_path / "earlier")
    client.drop_table("t")
    train(client, 2)
    shards.restart(1, shutil.rmtree)
    with refused("an export of another table that was named 't'"):
        client.restore_shard(1, tmp_path / "earlier")
    client.import_table("t", tmp_path / "earlier", replace=True)
    assert (rows(client) == 1).all()


def test_a_table_that_never_changed_is_completed(shards):
    shards.connect().create_table("t", **SPEC, init=so.Normal(1))
    before = rows(shards.connect())
    shards.restart(0, shutil.rmtree)
    shards.connect().create_table("t", **SPEC, init=so.Normal(1))
    assert np.array_equal(rows(shards.connect()), before)


def test_a_table_left_on_some_shards_can_be_dropped(shards, refused):
    client = shards.connect()
    with shards.full_disk(1), refused("shards 0, 2 of 3", code="UNAVAILABLE"):
        client.create_table("t", **SPEC)
    with refused("shard 1/3 lacks it", code="FAILED_PRECONDITION"):
        client.table_info("t")
    client.drop_table("t")
    assert client.tables() == []


def test_a_renaming_that_stopped_half_way_is_completed(shards, refused):
    client = shards.connect()
    train(client, 1)
    with shards.full_disk(1), refused("shards 0, 2 of 3", code="UNAVAILABLE"):
        client.rename_table("t", "u")
    client.rename_table("t", "u")
    assert client.tables() == ["u"]
    assert (client.read("u", KEYS) == 1).all()


def test_resharding_refuses_part_of_an_update(shards, client, refused):
    many = shards.connect()
    train(many, 1)
    update = ("t", KEYS, np.ones((len(KEYS), 1)))
    with shards.full_disk(1), refused("shards 0, 2 of 3", code="UNAVAILABLE"):
        many.update(*update, request_id="second")
    with refused("step 1 on shard 1, but at 2", code="FAILED_PRECONDITION"):
        many.reshard(client)
    many.update(*update, request_id="second")
    assert many.reshard(client)["t"].step == 2


def test_one_address_changes_nothing(shards, refused):
    train(shards.connect(), 1)
    alone, own = so.connect(shards.servers[1].address), KEYS[ON_SHARD_1][:1]
    for call in [
        lambda: alone.drop_table("t"),
        lambda: alone.alter_table("t", optimizer=so.Sgd(lr=2)),
        lambda: alone.create_table("u", 1),
        lambda: alone.update("t", own, [[1]]),
        lambda: alone.write("t", own, [[5]]),
        lambda: alone.delete("t", own),
        lambda: alone.import_table("t", np.ones((0, 1)), replace=True),
    ]:
        with refused("shard 1/3", "addresses of all shards", code="FAILED_PRECONDITION"):
            call()
    wrong = so.connect([shards.servers[i].address for i in (0, 2, 1)])
    with refused("address list", code="FAILED_PRECONDITION"):
        wrong.import_table("t", np.ones((0, 1)), replace=True)
    assert (rows(shards.connect()) == 1).all()


def test_of_rival_imports_one_gets_every_shard(shards):
    clients = [shards.connect() for _ in range(3)]

    def publish(i):
        matrix = np.full((30, 1), i, np.float32)
        return clients[i].import_table("t", matrix, replace=True).info.version, i

    with ThreadPoolExecutor(3) as pool:
        for _ in range(15):
            version, winner = max(pool.map(publish, range(3)))
            assert (rows(clients[0]) == winner).all()
            assert clients[0].table_info("t").version == version


def test_an_update_that_races_an_import_is_on_all_shards_or_none(shards):
    trainer, publisher, stop = shards.connect(), shards.connect(), threading.Event()
    train(trainer, 0)
    trainer.create_table("kept", **SPEC)

    def work():
        steps = 0
        while not stop.is_set():
            trainer.update(["t", "kept"], np.tile(KEYS, 2), -np.ones((30, 2)), np.ones(60, int))
            steps += 1
        return steps

    total = 0
    with ThreadPoolExecutor(1) as pool:
        for _ in range(25):
            stop.clear()
            training = pool.submit(work)
            publisher.import_table("t", np.zeros((30, 1)), optimizer=so.Sgd(lr=1), replace=True)
            stop.set()
            total += training.result()
            assert (rows(publisher) == publisher.table_info("t").step).all()
            assert (publisher.read("kept", KEYS) == total).all()


def test_a_client_notices_another_s_max_rows(shards, refused):
    trainer = shards.connect()
    trainer.create_table("t", 1, optimizer=so.Sgd(lr=1))
    trainer.update("t", KEYS, -np.ones((30, 1)))
    shards.connect().alter_table("t", max_rows=1000)
    with refused("5000 distinct keys", "max_rows is 1000"):
        trainer.update("t", np.arange(100, 5100), np.ones((5000, 1)))
    assert (rows(trainer) == 1).all()


def test_rival_alterations_leave_one_setting(shards):
    clients = [shards.connect() for _ in range(3)]
    train(clients[0], 0)
    with ThreadPoolExecutor(3) as pool:
        for _ in range(15):
            list(pool.map(lambda i: clients[i].alter_table("t", optimizer=so.Sgd(i + 1)), range(3)))
            infos = [so.connect(server.address).table_info("t") for server in shards.servers]
            assert len({info.optimizer.lr for info in infos}) == 1


def test_a_reshard_notices_a_write(shards, client, server, frozen, refused):
    many = shards.connect()
    train(many, 1)
    with ThreadPoolExecutor(1) as pool:
        with frozen(server):
            copying = pool.submit(many.reshard, client)
            time.sleep(0.5)  # for the cut
            many.write("t", [0], [[5]])
        with refused("'t' changed", "stop its writers", code="FAILED_PRECONDITION"):
            copying.result()
    assert client.tables() == []
