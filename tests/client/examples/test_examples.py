import re
import runpy
import subprocess
import sys
from pathlib import Path

import manual
import numpy as np
import pytest

import sparseops as so

EXAMPLES = Path(__file__).parents[3] / "client" / "examples"


def run_example(name, monkeypatch, *arguments, launcher=()):
    monkeypatch.setenv("PYTHONPATH", str(Path(so.__file__).parents[1]))
    command = [sys.executable, *launcher, EXAMPLES / name, *arguments]
    return subprocess.check_output(command, text=True, timeout=600)


def test_movielens_model_beats_the_baselines_and_recommends(monkeypatch):
    output = run_example("movielens.py", monkeypatch)

    scores = {
        name: float(score) for score, name in re.findall(r"^  (\d\.\d{4})  (.+)", output, re.M)
    }
    assert scores["the trained model"] < 0.88
    assert 0.9 < scores["user and movie averages"] < scores["the average rating"]
    stars = [float(value) for value in re.findall(r"(\d\.\d) stars", output)]
    assert len(stars) == 6
    assert min(stars) > 4


def test_word_embeddings_match_pytorch_and_find_the_paraphrase(monkeypatch):
    output = run_example("word_embeddings.py", monkeypatch)

    assert "Serving 30,522 word embeddings" in output
    assert float(re.search(r"embedding_bag: (\S+)", output)[1]) < 1e-6
    ranked = re.findall(r"^ +-?\d\.\d\d  (.+)", output, re.M)
    assert ranked[0] == "the cat is asleep on the couch"


@pytest.fixture
def client():
    with so.serve(ephemeral=True) as server:
        yield so.connect(server.address)


def test_two_tower_scores_match_numpy(client, monkeypatch):
    example = runpy.run_path(EXAMPLES / "two_tower.py")
    rng = np.random.default_rng(1)
    users, items = rng.standard_normal((2, 2000, 64), np.float32)
    client.import_table("users", users)
    client.import_table("items", items)
    candidates = rng.choice(2000, 1000, replace=False)

    scores, positions = client.run(example["best_ten"], user=[7], candidates=candidates)

    expected = items[candidates] @ users[7]
    np.testing.assert_array_equal(positions, np.argsort(-expected)[:10])
    np.testing.assert_allclose(scores, expected[positions], rtol=1e-5)
    assert len(re.findall(r"item \d+", run_example("two_tower.py", monkeypatch))) == 10


def test_logistic_regression_matches_separate_calls_and_learns(client, monkeypatch):
    example = runpy.run_path(EXAMPLES / "logistic_regression.py")
    for name in "weights", "separate":
        client.create_table(name, dim=1, optimizer=example["OPTIMIZER"])
    rng = np.random.default_rng(1)
    for _ in range(20):
        lengths = rng.integers(5, size=64)
        keys, labels = rng.integers(30, size=lengths.sum()), rng.integers(2, size=64)

        predictions = client.run(example["train_step"], keys, lengths, labels)

        expected = 1 / (1 + np.exp(-client.lookup("separate", keys, lengths)))
        client.update("separate", keys, expected - labels[:, None], lengths)
        np.testing.assert_allclose(predictions, expected[:, 0], atol=1e-6)
    assert np.ptp(predictions) > 0.05

    losses = re.findall(r"(\d\.\d+)  up to", run_example("logistic_regression.py", monkeypatch))
    assert losses[0] == "0.693"
    assert float(losses[-1]) < 0.5


def held_out_losses(output):
    return {name: float(loss) for loss, name in re.findall(r"(\S+)  held-out loss, (.+)", output)}


def test_dlrm_follows_the_local_run(monkeypatch):
    output = run_example("dlrm.py", monkeypatch)

    assert float(re.search(r"351 steps differ by at most (\S+)", output)[1]) < 1e-4
    losses = held_out_losses(output)
    assert losses["tables in the server"] < 0.6 < 0.69 < losses["untrained"]


def test_dlrm_trains_from_two_torchrun_workers(monkeypatch, tmp_path):
    # The workers meet through files, since PyTorch's TCP store listens on every interface.
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    monkeypatch.setenv("INIT_METHOD", f"file://{tmp_path}/workers")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ((_, *options, script, _address),) = manual.commands(manual.take("torch.md", "torchrun"))
    torchrun = ["-m", "torch.distributed.run", *options, "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file,timeout=60"]
    torchrun += [f"--rdzv-endpoint={tmp_path}/agents"]
    with so.serve(ephemeral=True) as server:
        output = run_example(manual.ROOT / script, monkeypatch, server.address, launcher=torchrun)

        assert held_out_losses(output)["2 workers"] < 0.61
        assert so.connect(server.address).table_info("bags.users").step == 175


def test_plain_grpc_needs_only_the_proto_files(monkeypatch):
    with so.serve(ephemeral=True) as server:
        output = run_example("plain_grpc.py", monkeypatch, server.address)

    assert output.splitlines() == [
        "repeated: True",
        "pooled: [(2.0, 1.0), (1.0, 1.0)]",
        "relu: [(0.0, 3.0)]",
        "after the drop: NOT_FOUND",
    ]
