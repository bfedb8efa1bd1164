"""The text that the command reads, and the files that it writes."""

import os
import signal
import stat
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import sparseops as so

PROGRAM = Path(so.__file__).parents[2] / "bin/sparseops"
LOAD = ["load", "--table", "t", "--concurrency", 1, "--duration", 0.2, "--warmup", 0, "--html"]


@pytest.fixture
def table(client):
    client.create_table("t", dim=1)


@pytest.mark.parametrize(
    ("text", "flags", "keys"),
    [
        ("\ufeffa\r\nb\r\n", ["--strings"], ["a", "b"]),
        ("a\rb\r", ["--strings"], ["a", "b"]),
        ("\ufeffa\n\ufeffb", ["--strings"], ["a", "b"]),
        ("a\n \n\n", ["--strings"], ["a"]),
        (" a\n\n", ["--strings", "--verbatim"], [" a", ""]),
        ("\ufeff7 \r\t09\n+3\n\n", [], [7, 9, 3]),
        ("7, 9, \n", ["--pooling", "sum"], [7, 9]),
    ],
)
def test_keys_as_people_save_them(cli, table, text, flags, keys):
    expected = so.hash_keys(keys).tolist() if "--strings" in flags else keys
    assert cli.json("lookup", "t", *flags, "-", stdin=text)["keys"] == expected


def test_a_bad_key_is_named_with_its_line(cli, table):
    assert "line 2: the key ''" in cli("lookup", "t", "-", stdin="7\n\n9\n", code=2)
    assert "line 2: the key 'b '" in cli("lookup", "t", "--strings", "-", stdin="a\nb \n", code=2)
    assert "--verbatim" in cli("lookup", "t", "--strings", "--pooling", "sum", "a, b", code=2)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_another_encoding_is_refused(cli, table, tmp_path, encoding):
    (tmp_path / "keys").write_text("café\n", encoding)
    with open(tmp_path / "keys") as keys:
        process = cli.start("lookup", "t", "--strings", "-", stdin=keys)
    assert "standard input is not UTF-8" in process.communicate()[1]


def test_a_tensor_file_may_have_a_byte_order_mark(cli, tmp_path):
    (tmp_path / "x").write_bytes("[+1,\r\n 010]\r\n".encode("utf-8-sig"))
    assert cli("call", "neg", f"x=@{tmp_path}/x") == "y: int64 [2]\n[-1, -10]\n"


@pytest.mark.parametrize("shape", [[10**12, 0], [10**4, 10**4, 10**4, 0, 2]])
def test_an_empty_result_with_long_dims(cli, shape):
    call = ["call", "reshape", "x=[]", f"shape={shape}", "allowzero=true"]
    assert cli(*call).endswith(f"{shape}\n[]\n")
    assert cli.json(*call)["outputs"]["y"]["values"] == []


def test_an_empty_value_does_not_swallow_the_next_flag(cli, client):
    assert "--rows = ''" in cli("create", "t", "--dim=1", "--rows=", "--exist-ok", code=2)
    assert client.tables() == []


def test_a_misspelt_variable_is_refused(cli):
    assert "SPARSEOPS_ADDRESS" in cli("status", env={"SPARSEOPS_ADRESS": "unix:/none"}, code=2)
    cli("status", env={"SPARSEOPS_PORT": "set by Kubernetes", "SPARSEOPS_TOKEN_FILE": "a server's"})


def test_an_import_names_what_it_skips(cli, tmp_path):
    save_file({"weight": np.ones((2, 2)), "bias": np.ones(2)}, tmp_path / "model")
    out, err = cli.start("import", tmp_path / "model").communicate()
    assert "weight" in out
    assert "skipped" in err
    assert "bias" in err


def save_as(path):
    rows = np.ones((2, 3), np.float32)
    if path.suffix == ".npz":
        np.savez(path, rows=rows)
    elif path.suffix == ".pt":
        torch = pytest.importorskip("torch")
        torch.save({"rows": torch.from_numpy(rows)}, path)
    else:
        pyarrow = pytest.importorskip("pyarrow")
        table = pyarrow.table({"id": [7, 9], "rows": list(rows)})
        open_writer = {
            ".parquet": pytest.importorskip("pyarrow.parquet").ParquetWriter,
            ".arrow": pyarrow.ipc.new_file,
            ".arrows": pyarrow.ipc.new_stream,
        }[path.suffix]
        with open_writer(str(path), table.schema) as writer:
            writer.write_table(table)


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [
        ("parquet", "a Parquet file"),
        ("arrow", "an Arrow file"),
        ("arrows", "an Arrow file"),
        ("npz", "a NumPy .npz file"),
        ("pt", "a PyTorch file"),
    ],
)
def test_a_format_that_only_python_reads_is_named(cli, client, tmp_path, suffix, kind):
    path = tmp_path / f"rows.{suffix}"
    save_as(path)
    advice = f"' is {kind}; Python's `import_table` reads it"
    assert advice in cli("import", path, code=2)
    with pytest.raises(so.Error) as refusal:
        so.serve(ephemeral=True, device="cpu", load=path)
    assert advice in str(refusal.value)
    client.import_table("t", path, keys=None if suffix in ("npz", "pt") else "id")
    assert client.table_info("t").size == 2


def test_a_report_keeps_the_link_and_the_mode(cli, table, tmp_path):
    (tmp_path / "report").touch(0o600)
    (tmp_path / "link").symlink_to("report")
    cli(*LOAD, tmp_path / "link")
    assert "<svg" in (tmp_path / "report").read_text()
    assert stat.S_IMODE((tmp_path / "report").stat().st_mode) == 0o600
    assert sorted(os.listdir(tmp_path)) == ["link", "report"]


def test_a_report_goes_through_a_pipe(cli, table, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = cli.start(*LOAD, tmp_path / "pipe")
    assert "<svg" in (tmp_path / "pipe").read_text()
    assert process.wait() == 0


def test_a_report_on_standard_output_is_appended(cli, table, tmp_path):
    (tmp_path / "log").write_text("before\n")
    with open(tmp_path / "log", "a") as log:
        assert cli.start(*LOAD, "/dev/stdout", stdout=log).wait() == 0
    text = (tmp_path / "log").read_text()
    assert text.startswith("before\n")
    assert "<svg" in text


class TestAKilledExport:
    # Without /proc an unnamed file cannot get a name, as on a file system without O_TMPFILE.
    WITHOUT_PROC = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "-")

    @pytest.fixture
    def halfway(self, cli, client, table, tmp_path):
        """Starts an export over an old file, and freezes it once it has written some rows."""
        client.create_table("large", dim=64, rows=500_000)
        (tmp_path / "out").write_bytes(b"old")

        def start(*wrapper):
            command = [*wrapper, PROGRAM, "export", tmp_path / "out", "large"]
            process = subprocess.Popen(command, env=cli.env)
            cli.started.append(process)
            while True:
                process.send_signal(signal.SIGSTOP)
                assert process.poll() is None
                if int(Path(f"/proc/{process.pid}/io").read_text().split()[3]) > 1 << 20:
                    return process
                process.send_signal(signal.SIGCONT)
                time.sleep(0.001)

        return start

    def test_leaves_nothing(self, halfway, tmp_path):
        try:
            os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
        except OSError:
            pytest.skip("the file system has no unnamed files")
        process = halfway()
        process.kill()
        process.wait()
        assert os.listdir(tmp_path) == ["out"]
        assert (tmp_path / "out").read_bytes() == b"old"

    def test_a_hidden_file_is_removed_once_its_writer_is_dead(self, cli, halfway, tmp_path):
        if subprocess.run(["env", *self.WITHOUT_PROC, "true"], capture_output=True).returncode:
            pytest.skip("needs a mount namespace")
        process = halfway(*self.WITHOUT_PROC)
        cli("export", tmp_path / "small", "t")
        assert len(list(tmp_path.glob(".*"))) == 1
        process.kill()
        process.wait()
        assert (tmp_path / "out").read_bytes() == b"old"
        command = [*self.WITHOUT_PROC, PROGRAM, "export", tmp_path / "small", "t"]
        subprocess.run(command, env=cli.env, check=True)
        assert sorted(os.listdir(tmp_path)) == ["out", "small"]
