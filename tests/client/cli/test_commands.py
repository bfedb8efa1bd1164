import contextlib
import os
import pty
import re
import signal

import numpy as np
import pytest

import sparseops as so


def test_status_is_zero_only_while_serving(cli, client, server):
    client.create_table("t", dim=2, rows=1500)
    assert "serving 1 table: 1,500 rows" in cli("status")
    assert cli.json("status")["rows"] == 1500
    os.kill(server.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)
    try:
        assert "0.1 s" in cli("status", code=4, env={"SPARSEOPS_TIMEOUT": "0.1"})
    finally:
        os.kill(server.pid, signal.SIGCONT)


def test_a_flag_beats_its_variable(cli, server, tmp_path):
    nobody = {"SPARSEOPS_ADDRESS": f"unix:{tmp_path}/nobody"}
    assert "is the server up" in cli("status", env=nobody, code=4)
    cli("status", "--address", server.address, env=nobody)
    cli("--address", server.address, "status", env=nobody)
    cli("status", env={"SPARSEOPS_TLS": "false", "SPARSEOPS_TLS_CERT": "the server's own"})


def test_alter_keeps_the_optimizer_settings_that_are_not_named(cli, client):
    cli("create", "t", "--dim", 1, "--optimizer", "ftrl:lr=0.1,l1=1,l2=2")
    cli("alter", "t", "--optimizer", "ftrl:lr=0.05")
    assert client.table_info("t").optimizer == so.Ftrl(0.05, l1=1, l2=2)
    cli("alter", "t", "--optimizer", "ftrl:l1=0")
    assert client.table_info("t").optimizer == so.Ftrl(0.05, l2=2)


def test_a_table_from_creation_to_its_drop(cli, client):
    flags = ["--dim", 3, "--dtype", "float16", "--max-rows", "010", "--ttl", 60]
    flags += ["--optimizer", "ftrl:lr=0.1,l1=1,multiply_linear_by_lr=true"]
    flags += ["--init", f"uniform:low=-1,high=0.5,seed={2**64 - 1}"]
    cli("create", "ads", *flags)
    optimizer = so.Ftrl(lr=0.1, l1=1, multiply_linear_by_lr=True)
    settings = {"dtype": "float16", "max_rows": 10, "ttl": 60, "optimizer": optimizer}
    client.create_table("ads", 3, init=so.Uniform(-1, 0.5, 2**64 - 1), exist_ok=True, **settings)
    assert "ads" in cli("create", "ads", *flags, code=1)
    cli("create", "ads", *flags, "--exist-ok")
    assert cli("tables").splitlines()[1].split()[:6] == [
        "ads",
        "keyed",
        "0",
        "3",
        "float16",
        "ftrl",
    ]

    altered = cli.json("alter", "ads", "--ttl", "none", "--admit-after", 2)
    assert (altered["ttl"], altered["max_rows"], altered["admit_after"]) == (None, 10, 2)
    assert cli.json("tables") == [altered] == [cli.json("tables", "ads")]

    assert "'adz'" in cli("drop", "ads", "adz", code=3)
    assert cli.json("drop", "ads", "adz", "ads", "--missing-ok") == {"dropped": ["ads"]}
    assert not client.tables()


def test_shown_settings_can_be_given_back(cli):
    flags = ["--optimizer", "adam:lr=1e-3", "--init", "normal:std=0.1"]
    shown = cli("create", "t", "--dim", 1, *flags)
    fields = dict(re.split("  +", line) for line in shown.splitlines())
    flags = ["--optimizer", fields["optimizer"], "--init", fields["init"]]
    assert cli("create", "t", "--dim", 1, *flags, "--exist-ok") == shown


@pytest.mark.parametrize("name", ["[a,b]", "{}", "++", "status", "-x", '"\\u0041', "a b", "表"])
def test_a_name_is_only_a_name(cli, client, name):
    for table in ["a", "b"]:
        client.create_table(table, dim=1)
    assert cli.json("create", "--dim", 1, "--", name)["name"] == name
    assert name in cli("tables")
    cli("drop", "--", name)
    assert list(client.tables()) == ["a", "b"]


def test_names_cannot_steer_a_terminal(cli, client):
    name = "a\x9b31m\u202eb"
    client.create_table(name, dim=1)
    assert cli.json("tables")[0]["name"] == name
    complaint = cli("tables", name + "x", code=3)
    for text in [cli("tables"), cli("tables", "--json"), complaint, cli("drop", name)]:
        assert r"a\u009b31m\u202eb" in text
    assert r"\u001b[2J\ufffd" in cli("\x1b[2J\udcff", code=2)


def test_keys_and_floats_are_exact(cli, client):
    keys = [-(2**63), -1, 2**53 + 1, 2**63 - 1]
    rows = np.random.default_rng(0).integers(2**32, size=(4, 500), dtype=np.uint32).view(np.float32)
    rows[~np.isfinite(rows)] = 1e-45
    client.create_table("t", dim=500)
    client.write("t", keys, rows)
    found = cli.json("lookup", "t", *keys)
    assert found["keys"] == keys
    np.testing.assert_array_equal(np.float32(found["rows"]), rows)
    key, row = cli("lookup", "t", 2**64 - 1).split(maxsplit=1)
    assert int(key) == 2**64 - 1
    np.testing.assert_array_equal(np.float32(row.strip("[]\n").split(",")), rows[1])
    assert "not a 64-bit integer" in cli("lookup", "t", 2**64, code=2)


def test_lookup_of_bags_strings_and_standard_input(cli, client):
    client.create_table("t", dim=1)
    client.write("t", [1, 2], [[1], [4]])
    client.write("t", ["a b"], [[9]])
    assert cli("lookup", "t", "--pooling", "mean", "1,2", "2") == "1,2  [2.5]\n  2  [4.0]\n"
    bags = cli.json("lookup", "t", "--pooling", "sum", "-", stdin="1,2\r\n\n2\n")
    assert bags == {"keys": [1, 2, 2], "lengths": [2, 0, 1], "rows": [[5], [0], [4]]}
    assert cli.json("lookup", "t", "--strings", "a b")["rows"] == [[9]]
    cli("lookup", "t", 3, "--missing", "error", code=3)


def test_import_and_export(cli, client, tmp_path):
    rows = np.random.default_rng(0).random((50, 8), np.float32)
    np.save(tmp_path / "w.npy", rows)
    cli("import", tmp_path / "w.npy", "--optimizer", "sgd:lr=1")
    [small] = cli.json("import", tmp_path / "w.npy", "--name", "q", "--dtype", "int8")
    assert small["max_error"] == pytest.approx(abs(client.read("q", range(50)) - rows).max(), 1e-3)
    file = tmp_path / "all.safetensors"
    assert cli.json("export", file)["tables"] == ["q", "w"]
    client.update("w", [0], np.ones((1, 8), np.float32))
    cli("import", file, code=1)
    cli("import", file, "--tensor", "w", "--replace")
    np.testing.assert_array_equal(client.read("w", range(50)), rows)
    assert [client.table_info(name).version for name in "qw"] == [1, 2]


def test_reshard_copies_rows_and_slots(cli, client):
    for name in "ab":
        client.create_table(name, dim=2, optimizer=so.Adam(lr=0.1))
        client.update(name, [5, -7], np.float32([[1, 2], [3, 4]]))
    with so.serve(ephemeral=True, device="cpu") as other:
        [copied] = cli.json("reshard", "--to", other.address, "a")
        assert (copied["name"], copied["size"], copied["step"]) == ("a", 2, 1)
        cli("reshard", "--to", other.address, code=1)
        cli("reshard", "--to", other.address, "--replace")
        for slot in [None, "v"]:
            moved = so.connect(other.address).read("b", [5, -7], slot=slot)
            np.testing.assert_array_equal(moved, client.read("b", [5, -7], slot=slot))


def test_progress_is_drawn_only_on_a_terminal(cli, client, tmp_path):
    client.create_table("t", dim=64, rows=10_000)
    assert cli.start("export", tmp_path / "t").communicate()[1] == ""
    screen, terminal = pty.openpty()
    process = cli.start("export", tmp_path / "t", stderr=terminal)
    os.close(terminal)
    drawn = b""
    with open(screen, "rb", 0) as reader, contextlib.suppress(OSError):
        while block := reader.read(4096):
            drawn += block
    assert process.wait() == 0
    assert b"#] 100% of 2.4 MiB" in drawn
    assert drawn.endswith(b"\r\x1b[K")


def test_output_that_cannot_be_written_is_a_failure(cli):
    with open("/dev/full", "w") as full:
        process = cli.start("ops", stdout=full)
    assert "No space left" in process.communicate()[1]
    assert process.returncode == 1


def test_op_help_comes_from_the_registry(cli):
    ops = cli.json("ops")
    assert [line.split()[0] for line in cli("ops").splitlines()[1:]] == [op["name"] for op in ops]
    text = cli("ops", "embedding_bag")
    assert re.search(r"offsets +optional +tensor of int32, int64", text)
    assert re.search(r"mode +mean +sum, mean, max", text)
    assert "try embedding_bag, embedding_bag_backward" in cli("call", "embedding", code=3)


def test_call(cli):
    bag = ["weight=[[1, 2], [3, 4]]", "indices=[0,1,1]", "offsets=[0,2]", "mode=sum"]
    assert cli("call", "embedding_bag", *bag) == (
        "output: float32 [2, 2]\n[[4.0, 6.0],\n [3.0, 4.0]]\n"
    )
    outputs = cli.json("call", "unique", f"x=[{2**63 - 1}, 1, {2**63 - 1}]")["outputs"]
    assert outputs["values"] == {"dtype": "int64", "shape": [2], "values": [2**63 - 1, 1]}
    assert cli("call", "add", "a=1.5", "b=2.0", "alpha=2") == "y: float32 []\n5.5\n"
    assert cli("call", "logical_not", "x=[true, false]") == "y: bool [2]\n[false, true]\n"
    assert cli("call", "exp", "x=[[], []]") == "y: float32 [2, 0]\n[[],\n []]\n"


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float16", "float32", "float64"])
def test_tensors_survive_files_output_and_input(cli, tmp_path, dtype):
    x = np.frombuffer(np.random.default_rng(0).bytes(48_000), dtype).reshape(2, 3, -1).copy()
    if x.dtype.kind == "f":
        x[np.isnan(x)] = np.nan
        x[0, 0, :5] = [-0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal]
    np.save(tmp_path / "x.npy", x)
    first = cli("--json", "call", "reshape", f"x=@{tmp_path}/x.npy", "shape=[-1]")
    values = first.partition('"values": ')[2].rstrip("}\n")
    second = cli.json("call", "reshape", f"x={dtype}:@-", "shape=[-1]", stdin=values)
    assert np.array(second["outputs"]["y"]["values"], object).astype(dtype).tobytes() == x.tobytes()


def test_bad_input_is_named_and_changes_nothing(cli, client):
    for words, cause in {
        "": "name a command",
        "tabels": "the commands are status, tables",
        "status --timeout 0": "--timeout = '0' is not a number in [0.001,",
        "status --address ,": "one address between commas",
        "create t": "--dim is required",
        "create t --dim 0x10": "--dim = '0x10' is not an integer",
        "create t --dim 0": "dim = 0 is not in [1,",
        "create t --dim 1 --optimizer sgd:lr": "'lr' is not NAME=VALUE",
        "create t --dim 1 --optimizer sgd:lr=1,lr=2": "'lr' is given twice",
        "create t --dim 1 --init normal": "std is required",
        "create t --dim 1 --init zeros:std=1": "no setting 'std'",
        "alter t": "at least one of",
        "lookup t 1 --pooling median": "not one of sum, mean, sqrtn, max",
        "call abs y=1": "no argument 'y'; see `sparseops ops abs`",
        "call abs x=[[1],[2,3]]": "shapes [1] and [2]",
        "call abs x=[1,]": "x: expected a number after 3 characters",
        "call abs x=[1]]": "expected the end",
        "call abs x=" + "[" * 10_000: "more than 8 dims",
        "call abs x=uint8:[1,256]": "element 1 = '256' is no uint8",
        "call abs x=float16:70000": "is no float16",
        f"call abs x=[{2**63}]": "is no int64",
        "load": "give one of --preset (rank-1,",
        "load --preset rank-1 --rate nan": "--rate = 'nan' is not a number",
        "load --preset rank-1 --rate 1 --max-p99 1": "--rate cannot go with --max-p99",
        "load --preset rank-1 --rate 1 --concurrency 1,2": "takes one number",
        "load --preset rank-1 --batch 1000000": "2 GiB in flight",
    }.items():
        assert cause in cli(*words.split(), code=2), words
    assert not client.tables()


def test_every_command_has_help_and_every_flag_is_documented(cli, request):
    pages = ["docs/cli.md", "docs/load-testing.md"]
    manual = "".join((request.config.rootpath / page).read_text() for page in pages)
    overview = cli("--help")
    commands = re.findall(r"^  (\w+)  ", overview.partition("Commands:")[2], re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        text = cli(command, "--help")
        assert f"Examples:\n  sparseops {command}" in text
        for name in re.findall(r"--[a-z][\w-]+|SPARSEOPS_\w+", overview + text):
            assert name in manual
