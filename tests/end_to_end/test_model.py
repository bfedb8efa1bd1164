"""Random sequences of every table call, with restarts and lost volumes, against a simple model.

Each call matches the model, or is refused and changes nothing.
"""

import copy
import itertools
import random
import shutil
import time
from dataclasses import dataclass, field

import numpy as np
import pytest

import sparseops as so

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.parametrize("backend", ["cpu"], indirect=True),
]

NAMES = ["a", "b", "c"]
KEYS = range(12)
UNKNOWN_OUTCOMES = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "ABORTED"}
births = itertools.count()


class RefusedError(Exception):
    pass


@dataclass
class Table:
    """Of dim 1, trained by SGD. All its numbers are small integers, so sums are exact."""

    fixed: bool
    lr: int = 1
    rows: dict = field(default_factory=dict)
    step: int = 0
    version: int = 1
    imported: bool = False
    birth: int = field(default_factory=lambda: next(births))  # of it under this name

    def keys(self):
        return list(KEYS) if self.fixed else sorted(self.rows)

    def read(self, keys):
        self.check(keys)
        return [self.rows.get(key, 0) for key in keys]

    def check(self, keys):
        if self.fixed and not set(keys) <= set(KEYS):
            raise RefusedError


class Model(dict):
    def __missing__(self, name):
        raise RefusedError

    def create(self, name, fixed, exist_ok):
        if name not in self:
            self[name] = Table(fixed)
        elif not exist_ok or (self[name].fixed, self[name].lr) != (fixed, 1):
            raise RefusedError

    def drop(self, name):
        self.pop(name, None) or self.__missing__(name)

    def rename(self, name, new_name, replace):
        table = self[name]
        if new_name == name or (new_name in self and not replace):
            raise RefusedError
        if new_name in self:
            table.version = self[new_name].version + 1
        table.imported, table.birth = True, next(births)
        self[new_name] = self.pop(name)

    def alter(self, name, lr):
        self[name].lr = lr

    def update(self, names, keys, grads):
        for name, own in zip(names, keys, strict=True):
            self[name].check(own)
        for name, own, grad in zip(names, keys, grads, strict=True):
            table = self[name]
            table.step += 1
            for key in own:
                table.rows[key] = table.rows.get(key, 0) - table.lr * grad

    def write(self, name, keys, values):
        self[name].check(keys)
        self[name].rows.update(zip(keys, values, strict=True))

    def delete(self, name, keys):
        self[name].check(keys)
        for key in keys:
            self[name].rows.pop(key, None)

    def put(self, name, table, replace):
        if name in self and not replace:
            raise RefusedError
        version = self[name].version + 1 if name in self else 1
        self[name] = copy.deepcopy(table)
        vars(self[name]).update(version=version, imported=True, birth=next(births))


@dataclass
class Call:
    names: list
    real: object  # takes a client and a request id
    model: object  # takes the model
    kind: str = "read"  # or "rows", "catalog" or "drop"


class Run:
    def __init__(self, seed, shards, serve, kill, folder):
        self.random = random.Random(seed)
        self.shards, self.serve, self.kill, self.folder = shards, serve, kill, folder
        self.servers = [self.start(i) for i in range(shards)]
        self.client = self.connect()
        self.model = Model()
        self.exports = []  # each a path, a name and a Table
        self.applied = []  # each a call, its id and the births of its tables
        self.seen = set()

    def start(self, i):
        flags = {"data_dir": self.folder / f"data{i}", "listen": f"unix:{self.folder}/{i}"}
        return self.serve(shard=f"{i}/{self.shards}", threads=1, snapshot_after="2KiB", **flags)

    def connect(self):
        return so.connect([server.address for server in self.servers])

    def keys(self):
        return self.random.choices([*KEYS, *KEYS, *KEYS, 99], k=self.random.randrange(1, 5))

    def pick(self):
        r, name, keys = self.random, self.random.choice(NAMES), self.keys()
        flag, fixed, lr = r.random() < 0.7, r.random() < 0.5, r.randrange(1, 4)
        values = [r.randrange(-9, 10) for _ in keys]
        names = r.sample(NAMES, r.randrange(1, 3))
        bags, grads = [self.keys() for _ in names], [r.randrange(-3, 4) for _ in names]
        flat, lengths = sum(bags, []), [len(bag) for bag in bags]  # noqa: RUF017
        dense = Table(True, rows={key: r.randrange(9) for key in KEYS})
        matrix, sgd = np.float32(dense.read(KEYS))[:, None], so.Sgd(1)
        rows = len(KEYS) if fixed else None

        def info(c, _):
            got = c.table_info(name)
            return got.size, got.step, got.version, got.optimizer.lr

        def expected_info(m):
            return len(m[name].keys()), m[name].step, m[name].version, m[name].lr

        path = self.folder / f"export{next(births)}"
        calls = [
            Call(
                [name],
                lambda c, id: c.create_table(name, 1, rows, "float32", sgd, exist_ok=flag, **id),
                lambda m: m.create(name, fixed, flag),
                "catalog",
            ),
            Call(
                [name],
                lambda c, id: c.import_table(name, matrix, optimizer=sgd, replace=flag, **id),
                lambda m: m.put(name, dense, flag),
                "catalog",
            ),
            Call([name], lambda c, id: c.drop_table(name, **id), lambda m: m.drop(name), "drop"),
            Call(
                [name, names[0]],
                lambda c, id: c.rename_table(name, names[0], replace=flag, **id),
                lambda m: m.rename(name, names[0], flag),
                "catalog",
            ),
            Call(
                [name],
                lambda c, id: c.alter_table(name, optimizer=so.Sgd(lr), **id),
                lambda m: m.alter(name, lr),
                "rows",
            ),
            Call(
                names,
                lambda c, id: c.update(names, flat, [grads], lengths, **id),
                lambda m: m.update(names, bags, grads),
                "rows",
            ),
            Call(
                [name],
                lambda c, id: c.write(name, keys, np.float32(values)[:, None], **id),
                lambda m: m.write(name, keys, values),
                "rows",
            ),
            Call(
                [name],
                lambda c, id: c.delete(name, keys, **id),
                lambda m: m.delete(name, keys),
                "rows",
            ),
            Call(
                names,
                lambda c, _: c.lookup(names, flat, lengths)[0].tolist(),
                lambda m: [sum(m[n].read(bag)) for n, bag in zip(names, bags, strict=True)],
            ),
            Call(
                [name], lambda c, _: c.read(name, keys)[:, 0].tolist(), lambda m: m[name].read(keys)
            ),
            Call([name], lambda c, _: all_keys(c, name), lambda m: m[name].keys()),
            Call([name], info, expected_info),
            Call(
                [name],
                lambda c, _: c.export_tables(name, path),
                lambda m: self.exports.append((path, name, copy.deepcopy(m[name]))),
            ),
        ]
        weights = [4, 1, 1.5, 0.5, 1, 8, 2, 2, 2, 1, 1, 1, 2]
        if self.exports:
            file, _, table = r.choice(self.exports)
            calls.append(
                Call(
                    [name],
                    lambda c, id: c.import_table(name, file, replace=flag, **id),
                    lambda m: m.put(name, table, flag),
                    "catalog",
                )
            )
            weights.append(1)
        return r.choices(calls, weights)[0]

    def births(self, call):
        return [self.model[name].birth if name in self.model else None for name in call.names]

    def attempt(self, call, request_id):
        """Returns whether the call was accepted, and its result."""
        try:
            return True, call.real(self.client, {"request_id": request_id})
        except so.Error as error:
            if error.code in UNKNOWN_OUTCOMES:
                raise
            return False, None

    def predict(self, call):
        try:
            return True, call.model(self.model)
        except RefusedError:
            return False, None

    def call(self):
        call = self.pick()
        request_id = self.random.choice([so.new_request_id(), f"job-{next(births)}"])
        before = self.births(call)
        accepted, result = self.attempt(call, request_id)
        expected, expected_result = self.predict(call)
        assert accepted == expected
        if call.kind == "read":
            assert result == expected_result
        elif accepted and (call.kind == "rows" or before != self.births(call)):
            self.applied.append((call, request_id, self.births(call)))

    def repeat(self):
        if not self.applied:
            return
        call, request_id, then = self.applied.pop(
            -self.random.randint(1, min(len(self.applied), 9))
        )
        now = self.births(call)
        accepted, _ = self.attempt(call, request_id)
        all_created_anew = all(
            birth is not None and birth not in then and not self.model[name].imported
            for name, birth in zip(call.names, now, strict=True)
        )
        if now == then:
            assert accepted
            self.seen.add("recognised")
        elif call.kind == "rows" and all_created_anew and request_id.startswith("job"):
            assert accepted == self.predict(call)[0]
        else:
            assert not accepted
            self.seen.add("refused")

    def restart(self, meanwhile=lambda folder: None, i=None):
        i = self.random.randrange(self.shards) if i is None else i
        self.kill(self.servers[i]) if self.random.random() < 0.5 else self.servers[i].stop()
        meanwhile(self.folder / f"data{i}")
        time.sleep(0.03)  # no real server is back sooner
        self.servers[i] = self.start(i)
        if self.random.random() < 0.5:
            self.client = self.connect()

    def back_up(self):
        def save(data):
            shutil.rmtree(data.with_suffix(".old"), ignore_errors=True)
            shutil.copytree(data, data.with_suffix(".old"))

        self.restart(save)

    def shard_states(self):
        """What each shard holds, asked through its own address."""
        states = []
        for server in self.servers:
            alone = so.connect(server.address)
            for name in alone.tables():
                keys, info = all_keys(alone, name), alone.table_info(name)
                states.append(
                    (name, keys, alone.read(name, keys).tolist(), info.step, info.optimizer)
                )
        return states

    def lose_volume(self):
        def swap(data):
            shutil.rmtree(data)
            if self.shards > 1 and data.with_suffix(".old").exists():
                data.with_suffix(".old").rename(data)
                self.seen.add("old volume")

        shard = self.random.randrange(self.shards)
        self.restart(swap, shard)
        self.applied.clear()
        if self.shards == 1:
            self.model.clear()
            return
        ghosts = set(so.connect(self.servers[shard].address).tables()) - set(self.model)
        for name in ghosts:
            self.client.drop_table(name)
        for _ in range(2):
            self.call_while_lost()
        for name in list(self.model):
            self.mend(shard, name)

    def call_while_lost(self):
        call, before = self.pick(), self.shard_states()
        accepted, result = self.attempt(call, so.new_request_id())
        if not accepted:
            assert self.shard_states() == before
            return
        expected, expected_result = self.predict(call)
        assert expected
        assert call.kind != "read" or result == expected_result

    def mend(self, shard, name):
        table = self.model[name]
        own = [(path, old) for path, _, old in self.exports if old.birth == table.birth]
        try:
            restored = own and self.client.restore_shard(shard, own[-1][0], name)
        except so.Error as error:
            assert "has not lost" in str(error)  # noqa: PT017
            return
        if not restored:
            self.client.drop_table(name)
            self.model.drop(name)
            return
        old = own[-1][1]
        assert restored[name] == so.Restored(old.step, table.step)
        is_lost = {key: so.shard_of([key], self.shards)[0] == shard for key in [*KEYS, 99]}
        table.rows = {key: row for key, row in table.rows.items() if not is_lost[key]}
        table.rows |= {key: row for key, row in old.rows.items() if is_lost[key]}
        self.seen.add("restored")

    def verify(self):
        assert self.client.tables() == sorted(self.model)
        for name, table in self.model.items():
            keys = [*KEYS] if table.fixed else [*KEYS, 99]
            assert self.client.read(name, keys)[:, 0].tolist() == table.read(keys)
            info = self.client.table_info(name)
            assert (info.size, info.step) == (len(table.keys()), table.step)
            assert (info.version, info.optimizer.lr) == (table.version, table.lr)


def all_keys(client, name):
    return sorted(key for block in client.keys(name) for key in block.tolist())


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("shards", [1, 3])
def test_calls_match_the_model(serve, kill, tmp_path, shards, seed):
    run = Run(seed, shards, serve, kill, tmp_path)
    events = [run.call, run.repeat, run.restart, run.back_up, run.lose_volume]
    for _ in range(700):
        run.random.choices(events, [150, 40, 3, 1, 1.2])[0]()
        run.verify()
    assert {"recognised", "refused"} <= run.seen
