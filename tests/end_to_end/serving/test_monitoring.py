import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
import urllib.parse
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import sparseops as so

ROOT = Path(__file__).parents[3]
PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", [])]
ODD_NAME = 'a"} 1 \\n,é'


def work(client, table):
    client.create_table(table, 4, optimizer=so.Sgd(1), exist_ok=True)
    client.update(table, [1, 2], np.ones((2, 4), np.float32))
    client.lookup(table, [1, 2, 3])
    with pytest.raises(so.Error):
        client.lookup("absent", [1])


def test_the_figures_are_those_of_the_calls(start, wait_for):
    front = start(memory_limit="1GiB")
    work(front.connect(), "t")
    wait_for(lambda: front.figure("calls_in_flight") == 0)
    assert front.figure("calls_total") == 4
    for code in ("OK", "NOT_FOUND"):
        assert front.figure("calls_total", method="lookup", code=code) == 1
    for name in ("queue_seconds", "compute_seconds"):
        assert front.figure(f"{name}_count", method="lookup") == 2
        assert front.figure(f"{name}_sum", method="lookup") > 0
    assert 48 < front.figure("sent_bytes_total", method="lookup") < 148
    assert 48 < front.figure("received_bytes_total", method="update") < 248
    expected = {"rows": 2, "steps_total": 1, "lookups_total": 3, "misses_total": 1, "version": 1}
    assert {name: front.figure(f"table_{name}", table="t") for name in expected} == expected
    assert front.figure("memory_bytes", use="tables") > 0
    assert front.figure("memory_limit_bytes") == 1 << 30


def test_the_log_is_reported(start, tmp_path):
    front = start(ephemeral=None, data_dir=tmp_path / "tables")
    work(front.connect(), "t")
    for name in ("log_bytes", "log_appended_bytes_total", "log_syncs_total"):
        assert front.figure(name) > 0


def test_the_stream_pool_is_reported(start, monkeypatch):
    emulated = Path(so.__file__).parents[2] / "bin/sparseops-server-emulated"
    monkeypatch.setenv("SPARSEOPS_SERVER", str(emulated))
    front = start(device="cuda")
    work(front.connect(), "t")
    assert front.figure("gpu_streams") >= 4
    assert front.figure("gpu_streams_in_use") == 0


def test_labels_are_bounded_and_stay_text(start):
    front = start()
    client = front.connect()
    for number in range(300):
        client.create_table(str(number), 1, rows=1)
    client.create_table(ODD_NAME, 1, rows=100_000)
    labels = re.findall(r"^sparseops_table_rows{table=(.*)} ", front.get("/metrics")[1], re.M)
    assert len(labels) == 256
    assert json.loads(labels[0]) == ODD_NAME
    assert front.figure("tables") == 301


def test_the_dashboard_and_the_manual_name_the_metrics_that_exist(start):
    front = start()
    work(front.connect(), "t")
    served = set(re.findall(r"^# TYPE sparseops_(\w+)", front.get("/metrics")[1], re.M))
    assert {
        re.sub("_bucket$", "", n) for n in re.findall(r"sparseops_(\w+)", str(QUERIES))
    } <= served
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in served if f"`{name}`" not in manual] == []


def test_http_serves_nothing_else_and_shares_no_port(start):
    front = start()
    assert {front.get(path)[0] for path in ("/", "/README.md", "/metrics/x")} == {404}
    for address in (front.server.metrics_address, "9090", "unix:socket"):
        with pytest.raises(so.Error, match=f"--metrics-listen '{address}'"):
            start(metrics_listen=address)


def test_endless_or_silent_http_clients_do_no_harm(start):
    front = start()
    host, port = front.server.metrics_address.split(":")
    before = front.memory("VmHWM")
    with contextlib.ExitStack() as sockets:
        for _ in range(200):
            last = sockets.enter_context(socket.create_connection((host, int(port)), timeout=60))
        with contextlib.suppress(ConnectionError):
            last.sendall(b"GET /" + b"x" * (64 << 20))
        assert front.get("/healthz?verbose") == (200, "alive\n")
    assert front.memory("VmHWM") - before < 32 << 20


def test_every_line_of_a_json_log_is_json(start, tmp_path):
    path = tmp_path / "caf\udce9.npy"
    np.save(path, np.ones((1, 1), np.float32))
    front = start(log_format="json", load=f"w={path}")
    work(front.connect(), ODD_NAME)
    # Protobuf logs a name that is not UTF-8.
    front.channel().unary_unary("/sparseops.v1.SparseOps/GetTable").future(b"\x0a\x01\xff").code()
    path.unlink()
    front.send_signal(signal.SIGHUP, "reload failed")
    front.server.stop()
    entries = [json.loads(line) for line in front.server.log.splitlines()]
    assert {entry["level"] for entry in entries} == {"info", "warning", "error"}
    assert all(datetime.fromisoformat(entry["time"]).tzinfo for entry in entries)
    assert any("created table" in entry["message"] for entry in entries)


@pytest.mark.skipif(not shutil.which("prometheus"), reason="prometheus is not on PATH")
def test_prometheus_scrapes_it_and_every_dashboard_query_has_data(
    start, tmp_path, wait_for, http_get
):
    front = start(ephemeral=None, data_dir=tmp_path / "tables")
    client, log = front.connect(), tmp_path / "log"
    target = {"job_name": "s", "static_configs": [{"targets": [front.server.metrics_address]}]}
    config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [target]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    with contextlib.ExitStack() as cleanup:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = ["prometheus", f"--web.listen-address={address}"]
        process = subprocess.Popen(
            command, cwd=tmp_path, stderr=cleanup.enter_context(log.open("w"))
        )
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        wait_for(lambda: "Server is ready" in log.read_text())

        def ask(query):
            work(client, ODD_NAME)
            query = query.replace("$instance", ".*").replace("$__rate_interval", "1m")
            code, text = http_get(address, f"/api/v1/query?query={urllib.parse.quote(query)}")
            assert code in (200, 503), (query, text)
            return code == 200 and json.loads(text)["data"]["result"]

        for query in QUERIES:
            results = wait_for(lambda query=query: ask(query))
            assert all(np.isfinite(float(result["value"][1])) for result in results), query
        assert ask("sparseops_table_rows")[0]["metric"]["table"] == ODD_NAME
