"""Shards that crash, restart or lose their network, in the middle of training."""

import os
import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from test_shards import NAMES, TABLES, assert_same_tables, batch, create, train

import sparseops as so

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.parametrize("backend", ["cpu"], indirect=True),
]


@pytest.fixture
def durable(serve, tmp_path):
    """Starts or restarts one of three shards."""
    return lambda i, **flags: serve(
        shard=f"{i}/3", data_dir=tmp_path / f"data{i}", listen=f"unix:{tmp_path}/{i}", **flags
    )


def test_killing_shards_loses_and_doubles_nothing(client, durable, kill, tmp_path):
    flags = {"snapshot_after": "20KiB", "threads": 2}
    servers = [durable(i, **flags) for i in range(3)]
    many = so.connect([server.address for server in servers])
    create([client])
    client.reshard(many)
    stepped, stop = threading.Semaphore(0), threading.Event()

    def work():
        rng = np.random.default_rng(1)
        while not stop.is_set():
            train([client, many], rng, 1, pooling="sqrtn")
            stepped.release()

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(work)
        try:
            for i in (1, 0, 1, 2):
                assert all(stepped.acquire(timeout=60) for _ in range(50))
                kill(servers[i])
                servers[i] = durable(i, **flags)
            assert all(stepped.acquire(timeout=60) for _ in range(50))
        finally:
            stop.set()
        training.result()
    assert_same_tables([client, many], tmp_path)


def test_a_change_that_a_shard_missed_is_completed_by_its_repeat(
    client, durable, kill, refused, rng, tmp_path
):
    servers = [durable(i) for i in range(3)]
    many = so.connect([server.address for server in servers])
    create([client, many])
    train([client, many], rng)
    keys, lengths = batch(rng)
    update = (NAMES, keys, rng.normal(size=(9, 13)), lengths)
    client.update(*update)
    resource.prlimit(servers[1].pid, resource.RLIMIT_FSIZE, (1, 1))  # as if its disk were full
    with refused("applied by shards 0, 2 of 3", "(shard 1/3)", code="UNAVAILABLE") as error:
        many.update(*update)
    assert error.value.applied_shards == [0, 2]
    kill(servers[1])
    durable(1)
    so.connect([server.address for server in servers]).update(
        *update, request_id=error.value.request_id
    )
    assert_same_tables([client, many], tmp_path)


def test_a_shard_that_is_out_of_memory_does_not_claim_that_nothing_changed(serve, refused):
    many = so.connect(
        [serve(shard="0/2").address, serve(shard="1/2", memory_limit="64MiB").address]
    )
    with refused("shard 0 of 2", "RESOURCE_EXHAUSTED", "--memory-limit", code="UNAVAILABLE"):
        many.create_table("t", 256, rows=200_000)
    many.drop_table("t")
    # An import commits nowhere until it fits everywhere.
    with refused("--memory-limit", "(shard 1/2)", code="RESOURCE_EXHAUSTED"):
        many.import_table("t", np.broadcast_to(np.float32(1), (200_000, 256)))
    assert many.tables() == []


def cut_a_link(folder):
    """Runs in a network namespace of its own, and puts shard 1 in another."""

    def ip(*arguments, inside=()):
        subprocess.run([*inside, "ip", *arguments], check=True)

    holder = subprocess.Popen(
        ["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=-1, stdout=-1
    )
    holder.stdout.readline()
    far = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
    ip("link", "set", "lo", "up")
    ip(
        "link",
        "add",
        "name",
        "near",
        "type",
        "veth",
        "peer",
        "name",
        "far",
        "netns",
        f"{holder.pid}",
    )
    for name, address, inside in [("near", "10.0.0.1/24", ()), ("far", "10.0.0.2/24", far)]:
        ip("address", "add", address, "dev", name, inside=inside)
        ip("link", "set", name, "up", inside=inside)

    one, *near = (so.serve(ephemeral=True, shard=shard) for shard in ("0/1", "0/3", "2/3"))
    wrapper = folder / "far-server"
    wrapper.write_text(f'#!/bin/sh\nexec {" ".join(far)} "$SERVER" "$@"\n')
    wrapper.chmod(0o700)
    os.environ["SERVER"] = str(Path(so.__file__).parent / "sparseops-server")
    os.environ["SPARSEOPS_SERVER"] = str(wrapper)
    cut_off = so.serve(ephemeral=True, shard="1/3", listen="10.0.0.2:0", insecure=True)
    clients = (
        so.connect(one.address),
        so.connect([near[0].address, cut_off.address, near[1].address]),
    )
    rng = np.random.default_rng(0)
    create(clients)
    train(clients, rng)

    # Its requests are lost, or only its replies; and the call outlasts the cut, or is repeated.
    cuts = [
        (("link", "set", "far", "down"), ("link", "set", "far", "up")),
        (("route", "add", "blackhole", "10.0.0.1"), ("route", "del", "blackhole", "10.0.0.1")),
    ]
    for cut, mend in cuts:
        for patient in (True, False):
            keys, lengths = batch(rng)
            update = (NAMES, keys, rng.normal(size=(9, 13)), lengths)
            clients[0].update(*update)
            ip(*cut, inside=far)
            future = clients[1].with_timeout(60 if patient else 0.5).futures.update(*update)
            if patient:
                with pytest.raises(TimeoutError):
                    future.result(0.3)
            else:
                # After a pause, the client finds the cut before it sends any part.
                assert future.exception().applied_shards in ([0, 2], [])
            ip(*mend, inside=far)
            if patient:
                future.result()
            else:
                clients[1].update(*update, request_id=future.request_id)
            train(clients, rng)
    assert_same_tables(clients, folder)
    print([clients[1].table_info(name).step for name in TABLES])


def test_cutting_a_link_loses_and_doubles_nothing(tmp_path):
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    probe = [*isolated, "ip", "link", "add", "name", "near", "type", "veth", "peer", "name", "far"]
    if subprocess.run(["env", *probe], capture_output=True).returncode != 0:
        pytest.skip("it takes iproute2 and the right to make network namespaces")
    result = subprocess.run(
        [*isolated, sys.executable, __file__, tmp_path],
        env={**os.environ, "PYTHONPATH": str(Path(so.__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.stdout == "[24, 24]\n", result.stderr


if __name__ == "__main__":
    cut_a_link(Path(sys.argv[1]))
