import numpy as np
import pytest

from . import suite
from .race import check_agreement, race, report
from .workload import Task, Workload

SMALL = Workload(Task.TRAIN, tables=3, rows=100, dim=4, batch=5, bag=2)


def test_the_server_and_pytorch_agree_and_both_take_their_turns():
    seconds = race(SMALL, [suite.PYTHON, suite.PYTORCH], rounds=1)

    assert list(seconds) == [suite.PYTHON, suite.PYTORCH]
    assert all(len(calls) >= 5 for calls in seconds.values())


@pytest.mark.parametrize("dtype", ["float16", "int8", "int4"])
def test_compact_tables_agree_with_pytorchs(dtype):
    workload = Workload(Task.LOOKUP, tables=2, rows=100, dim=24, batch=5, bag=3, dtype=dtype)

    assert len(race(workload, [suite.PYTHON, suite.PYTORCH_COMPACT], rounds=1)) == 2


@pytest.mark.parametrize("wrong", [1.001, np.nan])
def test_a_wrong_answer_stops_the_benchmark(wrong):
    answers = {suite.CPP: np.ones(2), suite.PYTHON: np.ones(2), suite.GRPCIO: np.array([1, wrong])}

    with pytest.raises(AssertionError, match="grpcio disagrees"):
        check_agreement(answers)


def test_a_ratio_is_of_medians_and_against_the_fastest_peer(capsys):
    peers = (suite.GRPCIO, suite.TORCH_RPC)
    targets = [suite.Target(suite.CPP, peers, 4), suite.Target(suite.PYTHON, peers, 3)]
    seconds = {suite.CPP: [1, 1, 90], suite.PYTHON: [2], suite.GRPCIO: [9], suite.TORCH_RPC: [5]}

    assert report(suite.Benchmark("small", SMALL, targets), seconds) == [True, False]
    assert "python is 2.50x torch-rpc; target 3x: MISSED" in capsys.readouterr().out
