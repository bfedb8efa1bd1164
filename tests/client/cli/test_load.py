import json
import os
import re
import signal
import time
from html.parser import HTMLParser

import numpy as np
import pytest

import sparseops as so

BRIEF = ["--duration", 0.2, "--warmup", 0]
SMALL = ["--preset", "rank-1", "--rows", 100]


def wait_for_lookups(client, process, keys):
    """Until the test is under way. Before that, each caller makes one call."""
    while sum(client.table_info(name).lookups for name in client.tables()) <= keys:
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)


@pytest.fixture
def table(client):
    client.create_table("t", dim=4, rows=100, optimizer=so.Sgd(lr=1))
    return ["--table", "t", "--batch", 1, "--bag", 1]


@pytest.mark.parametrize(
    ("preset", "keys", "kind"),
    [
        ("rank-1", 208, "lookup"),
        ("rank-128", 26_624, "lookup"),
        ("ftrl-push", 16_384, "update"),
        ("train-128", 26_624, "train"),
        ("dlrm-v2", 214 * 270, "lookup"),
    ],
)
def test_a_preset_runs_and_leaves_nothing(cli, client, preset, keys, kind):
    report = cli.json("load", "--preset", preset, "--rows", 500, "--concurrency", 2, *BRIEF)
    assert report["workload"]["keys_per_call"] == keys
    assert list(report["steps"][0]["latency_ms_by_kind"]) == [kind]
    assert not client.tables()


def test_percentiles_show_a_known_stall(cli, client, server, table):
    """Noise can only add to a latency, so the bounds are tight below and loose above."""
    duration = 4
    flags = ["--rate", 500, "--concurrency", 2, "--duration", duration, "--warmup", 0]
    process = cli.start("load", "--json", *table, *flags)
    wait_for_lookups(client, process, 2)
    os.kill(server.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)
    start = time.monotonic()
    time.sleep(1)
    stall = time.monotonic() - start
    os.kill(server.pid, signal.SIGCONT)
    [step] = json.loads(process.communicate()[0])["steps"]
    assert step["calls"] == 500 * duration
    for percent in [90, 99, 99.9]:
        expected = stall - duration * (1 - percent / 100)
        assert expected - 0.1 < step["latency_ms"][f"p{percent}"] / 1e3 < expected + 1
    assert step["latency_ms"]["p50"] < step["latency_ms"]["p90"] - 300


def test_says_when_the_client_was_held_up(cli, client, table):
    flags = ["--rate", 200, "--concurrency", 1, "--duration", 2, "--warmup", 0]
    process = cli.start("load", *table, *flags)
    wait_for_lookups(client, process, 20)
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.6)
    process.send_signal(signal.SIGCONT)
    assert "the client was the bottleneck" in process.communicate()[0]


def test_own_tables_change_only_when_allowed(cli, client, table):
    flags = [*table, "--rate", 4000, "--concurrency", 4, *BRIEF]
    cli("load", *flags)
    cli("load", "--all-tables", "--concurrency", 1, *BRIEF)
    assert "--allow-updates" in cli("load", *flags, "--updates", 0.25, code=2)
    assert client.table_info("t").step == 0

    [step] = cli.json("load", *flags, "--updates", 0.25, "--allow-updates")["steps"]
    updates = step["latency_ms_by_kind"]["update"]["count"]
    assert updates / step["calls"] == pytest.approx(0.25, abs=0.07)
    assert -step["unsent"] <= client.table_info("t").step - updates <= 4


def test_a_keyed_table_is_asked_for_keys_that_it_has(cli, client):
    client.create_table("t", dim=1)
    client.write("t", [-(2**63), 2**62, 7], np.ones((3, 1), np.float32))
    cli("load", "--table", "t", "--keys", "power-law", "--concurrency", 1, *BRIEF)
    info = client.table_info("t")
    assert (info.lookups > 0, info.misses) == (True, 0)


def test_errors_are_counted_by_code(cli, client, table):
    flags = ["--rate", 200, "--concurrency", 1, "--duration", 2, "--warmup", 0]
    process = cli.start("load", "--json", *table, *flags)
    wait_for_lookups(client, process, 1)
    client.drop_table("t")
    out, err = process.communicate()
    [step] = json.loads(out)["steps"]
    failed = step["errors"]["NOT_FOUND"]["count"]
    assert failed == step["calls"] - step["latency_ms"]["count"]
    assert (process.returncode, err) == (1, f"sparseops: {failed} calls failed\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("keys", [-1, 1000], ids=["while making tables", "while sending"])
def test_a_signal_removes_only_the_presets_tables(cli, client, table, number, keys):
    process = cli.start(
        *["load", *SMALL, "--rate", 100, "--concurrency", 2, "--duration", 100],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    while len(client.tables()) == 1:
        assert process.poll() is None
    wait_for_lookups(client, process, keys)
    process.send_signal(number)
    assert process.wait(60) == -number
    assert list(client.tables()) == ["t"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_repeated_signals_in_a_closed_loop_leave_nothing_on_any_shard(cli, number):
    with (
        so.serve(ephemeral=True, device="cpu", shard="0/2") as first,
        so.serve(ephemeral=True, device="cpu", shard="1/2") as second,
    ):
        address = f"{first.address},{second.address}"
        process = cli.start(
            *["load", "--address", address, *SMALL, "--concurrency", 2, "--duration", 100],
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        )
        assert any("Calls/s" in line for line in process.stdout)  # the tables exist by now
        assert len(so.connect(address).tables()) == 26
        while process.poll() is None:
            process.send_signal(number)
            time.sleep(0.001)
        assert process.returncode == -number
        assert not so.connect(address).tables()


def test_a_closed_pipe_removes_the_presets_tables(cli, client):
    process = cli.start("load", *SMALL, *BRIEF)
    process.stdout.close()
    assert process.wait(60) == -signal.SIGPIPE
    assert not client.tables()


def test_a_preset_that_does_not_fit_leaves_nothing(cli):
    with so.serve(ephemeral=True, device="cpu", memory_limit="120MiB") as small:
        assert "--rows" in cli("load", "--address", small.address, "--preset", "rank-1", code=1)
        assert not so.connect(small.address).tables()


def test_search(cli, table):
    flags = [*table, "--concurrency", 2, "--duration", 0.1, "--warmup", 0]
    report = cli.json("load", *flags, "--max-p99", 1000)
    assert report["highest_rate"] == max(s["rate"] for s in report["steps"] if s["meets_target"])
    assert "no rate kept the p99 within 1 µs" in cli("load", *flags, "--max-p99", 0.001, code=1)


def test_the_html_report_stands_alone_and_keeps_names_as_text(cli, client, tmp_path):
    name = '<script src="x">&lt;'
    client.create_table(name, dim=1, rows=1)
    flags = ["--table", name, "--concurrency", "1,2,3", *BRIEF, "--html"]
    assert "cannot write" in cli("load", *flags, tmp_path / "no/report.html", code=1)
    assert client.table_info(name).lookups == 0
    cli("load", *flags, tmp_path / "report.html")

    markup = (tmp_path / "report.html").read_text()
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(markup)
    assert name in "".join(texts)
    assert not any(tag == "script" or {"src", "href"} & set(found) for tag, found in tags)
    assert not re.search(r"url\(|@import", markup)
    dots = [(float(found["cx"]), float(found["cy"])) for tag, found in tags if tag == "circle"]
    assert len(dots) == 3 * 4
    assert all(0 < x < 880 and 0 < y < 420 for x, y in dots)
    assert all(p50[1] >= p999[1] for p50, p999 in zip(dots[:3], dots[-3:], strict=True))
