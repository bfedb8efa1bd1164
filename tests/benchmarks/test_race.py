import contextlib
import itertools

import numpy as np
import pytest

from . import cell, rate
from .entrants import CPP, GRPCIO, PYTHON, PYTORCH, TORCH_RPC
from .op_cases import CASES
from .race import Track, check_agreement, judge, report
from .suite import Benchmark, Target
from .workload import Task, Workload

SMALL = Workload(Task.TRAIN, batch=5, dim=4, rows=(100, 50, 70), bags=(2, 1, 3))


@pytest.fixture(scope="module")
def track():
    with contextlib.closing(Track()) as track:
        yield track


def test_the_server_and_pytorch_agree_and_both_take_their_turns(track):
    seconds = track.race(SMALL, [PYTHON], [PYTORCH], rounds=2, turn_seconds=0)

    assert {entrant: len(calls) for entrant, calls in seconds.items()} == {PYTHON: 6, PYTORCH: 6}


@pytest.mark.parametrize("dtype", ["float16", "int8", "int4"])
def test_compact_keyed_tables_agree_with_pytorchs(track, dtype):
    workload = Workload(Task.LOOKUP, 5, 24, (100, 9), (3, 4), dtype=dtype, skewed=True, keyed=True)

    assert len(track.race(workload, [PYTHON], [PYTORCH], rounds=1, turn_seconds=0)) == 2


@pytest.mark.parametrize("wrong", [1.001, np.nan])
def test_a_wrong_answer_stops_the_benchmark(wrong):
    answers = {CPP: np.ones(2), PYTHON: np.ones(2), GRPCIO: np.array([1, wrong])}

    with pytest.raises(AssertionError, match="grpcio disagrees"):
        check_agreement(answers, SMALL)


def test_a_ratio_is_of_medians_and_against_the_fastest_peer(capsys):
    peers = (GRPCIO, TORCH_RPC)
    benchmark = Benchmark("small", SMALL, [Target(CPP, peers, 4), Target(PYTHON, peers, 3)])
    seconds = {CPP: [1, 1, 90], PYTHON: [2], GRPCIO: [9], TORCH_RPC: [5]}

    assert judge(benchmark, report(benchmark, seconds)) == [True, False]
    assert "python is 2.50x torch-rpc; target 3x: MISSED" in capsys.readouterr().out


def test_the_search_for_a_rate_ends_just_below_the_limit():
    assert 700 - 1000 / 64 <= rate.highest(lambda offered: offered <= 700, capacity=1000) <= 700
    assert rate.highest(lambda offered: False, capacity=1000) == 0


def test_a_sweep_repeats_and_covers_every_call_and_op_with_cells_that_have_names_and_peers():
    count = 2 * len(CASES)
    cells = list(itertools.islice(cell.sample(7, {}), count))

    assert cells == list(itertools.islice(cell.sample(7, {}), count))
    assert {one.workload.op for one in cells} == {"", *CASES}
    assert {one.workload.task for one in cells} == set(Task)
    assert all(one.peers and cell.Cell(**cell.settings(one.name)) == one for one in cells)


def test_a_filter_leaves_only_the_cells_that_have_its_settings():
    cells = list(itertools.islice(cell.sample(0, cell.settings("via=torch,dim=3")), 20))

    assert {(one.via, one.dim, one.call) for one in cells} == {
        ("torch", 3, "lookup"),
        ("torch", 3, "train"),
    }
    assert not list(cell.sample(0, cell.settings("call=push,dtype=int8")))
