"""Imports of ids and vectors: GloVe, word2vec, CSV and TSV."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import sparseops as so

COMMAND = Path(so.__file__).parents[2] / "bin/sparseops"
WORDS = ["the", "2", "naïve"]
ROWS = np.float32([[0.5, -1.25], [2, 0.003], [-0.1, 7]])
GLOVE = "the 0.5 -1.25\n2 2 3e-3\nnaïve -.1 +7\n"
CSV = GLOVE.replace(" ", ",")


@pytest.fixture
def file(tmp_path):
    def write(contents, name="vectors.txt"):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


def binary(words, rows, end=b"\n"):
    entries = (w.encode() + b" " + row.tobytes() + end for w, row in zip(words, rows, strict=True))
    return f"{len(words)} {rows.shape[1]}\n".encode() + b"".join(entries)


@pytest.mark.parametrize(
    ("contents", "skipped"),
    [
        (GLOVE, ()),
        (GLOVE.strip(), ()),
        (GLOVE.replace(" ", "  ").replace("\n", " \r\n\r\n"), ()),
        (GLOVE.replace("\n", "\r"), ()),
        ("\ufeff3 2\r\n" + GLOVE, ()),
        ("My vectors\n\n3 2\n" + GLOVE, (1,)),
        (binary(WORDS, ROWS), ()),
        (binary(WORDS, ROWS, b""), ()),
        ("\ufeff" + CSV, ()),
        (CSV.replace(",", "\t"), ()),
        (CSV.replace(",", " | "), ()),
        ("ID;X;Y\n" + CSV.replace(",", ";"), (1,)),
        ("Export of 2024,,\n,,\nword,x,y,\n" + CSV.replace("\n", ",\n,,,\n"), (1, 3)),
        (",0,1\n" + CSV, (1,)),
        ('"the","0.5","-1.25"\n"2","2","3e-3"\n"naïve","-.1","7"\n', ()),
        ('id,vector\nthe,"[0.5, -1.25]"\n2,"[2,3e-3]"\nnaïve,[-.1  7.]\n', (1,)),
        ("the\t0.5 -1.25\n2\t2 3e-3\nnaïve\t-0.1,7\n", ()),
    ],
)
def test_ways_to_write_the_same_table(client, file, contents, skipped):
    result = client.import_table("t", file(contents))
    assert (result.info.size, result.info.rows) == (3, None)
    assert result.skipped == tuple(f"line {number}" for number in skipped)
    assert_array_equal(client.lookup("t", WORDS, missing="error"), ROWS)


def test_odd_words(client, file):
    words = [
        "PAR1",
        ",",
        '"',
        ". . .",
        "at name@domain.com",
        "1,000",
        "#",
        "nan",
        "a\xa0b",
        "A",
        "a",
    ]
    client.import_table("t", file("".join(f"{w} {i} 1e-50\n" for i, w in enumerate(words))))
    assert client.read("t", words).tolist() == [[i, 0] for i in range(len(words))]
    for separator in ",\t":
        frame = pd.DataFrame({"x": np.arange(len(words)) + 0.5}, words)
        client.import_table("t", file(frame.to_csv(sep=separator)), replace=True)
        assert_array_equal(client.read("t", words), frame)


def test_binary_that_looks_like_text(client, file):
    for values in b"1\n2 3\n4 ", b"\n\n\n\n\0\0\0\0", b"\xcd\xcc\xcc=" * 2:
        rows = np.frombuffer(values + np.float32([0.1, 1]).tobytes(), np.float32).reshape(2, 2)
        client.import_table("t", file(binary(["a", "b"], rows)), replace=True)
        assert_array_equal(client.read("t", ["a", "b"]), rows)


@pytest.mark.parametrize(
    ("contents", "options", "keys"),
    [
        (f"-7,1.5\n{2**64 - 1},2.5\n", {}, [-7, -1]),
        ("movie,0\n7,1.5\n8,2.5\n", {}, [7, 8]),
        ("7,1.5\n8,2.5\n", {"ids": "strings"}, ["7", "8"]),
        ("007,1.5\n8,2.5\n", {"ids": "strings"}, ["007", "8"]),
        ("007,1.5\n8,2.5\n", {"ids": "integers"}, [7, 8]),
        ("2 1\n7 1.5\n8 2.5\n", {"ids": "integers"}, [7, 8]),
        ("7 1.5\n</s> 2.5\n", {}, ["7", "</s>"]),
        ("movie,0\na,1.5\nb,2.5\n", {"header": True}, ["a", "b"]),
    ],
)
def test_what_the_ids_are(client, file, contents, options, keys):
    assert client.import_table("t", file(contents), **options).info.size == 2
    assert client.read("t", keys, missing="error").tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("7 1.5\n8 2.5\n", "give ids as"),
        ("7,1.5\n8,2.5\nTotal,4\n", "'Total' on line 3"),
        ("0.5,1.5\n0.7,2.5\n", "'0.5' on line 1"),
        ("007,1.5\n8,2.5\n", "'007' on line 1"),
        ("movie,0,1\na,1.5,2\n", "give header as"),
        (",id,x\n0,7,1.5\n1,9,2.5\n", "the column 'id'"),
        ("a 1\n" + GLOVE, "line 1: 'a' has 1 value, but a row has 2"),
        ("a\n" + GLOVE, "line 1: 'a' has 0 values"),
        (GLOVE + "\na 1 2 3\n", "line 5: 'a' has 3 values"),
        (GLOVE + "a 1 2 b 3 4\n", "line 4: 'a' has 5 values"),
        ("4 2\n" + GLOVE + "a 1", "line 5: 'a' has 1 value"),
        ("a 1x 2\n" + GLOVE, "line 1: '1x' is not a number"),
        ("a,NA,NA\n" + CSV, "line 1: 'NA' is not a number"),
        ("id,x,y\n" + CSV + "a,,2\n", "line 5: '' is not a number"),
        ("a\t1\t2\nb\t\t1\t2\n", "line 2: 'b' has 3 values"),
        ("id,x,y,z\n" + CSV, "line 2: 'the' has 2 values, but a row has 3"),
        (CSV + ",1,2\n", "line 4: the id is empty"),
        (GLOVE + "a NaN 2\n", "line 4: 'NaN' is not a finite"),
        (GLOVE + "a 1e39 2\n", "line 4: '1e39' is not a finite"),
        ("a;0,5;1,5\n", "decimal point"),
        ("a;0,5\n", "decimal point"),
        ('a,"0,5"\n', "decimal point"),
        (GLOVE + "the 1 2\n", "'the', on line 1 and line 4"),
        (GLOVE.encode("latin-1"), "line 3: the id"),
        (GLOVE.encode("utf-16"), "UTF-16"),
        (binary(["a", "b"], np.float32([[1], [np.inf]])), "line 3: 'b' has a value that is not"),
        ("Just some text\n", "nor lines of an id and numbers"),
        pytest.param(GLOVE + "a" * (5 << 20), "line 4: it is longer", id="long"),
    ],
)
def test_a_bad_file_is_refused(client, file, refused, contents, words):
    with refused("vectors.txt", words):
        client.import_table("t", file(contents))
    assert client.tables() == []


def test_a_truncated_file(client, file, refused):
    with refused("truncated", "says 4 rows", "line 4", code="DATA_LOSS"):
        client.import_table("t", file("4 2\n" + GLOVE))
    whole = binary(WORDS, ROWS, b"")
    for size in range(4, len(whole)):
        with pytest.raises(so.Error, match="line"):
            client.import_table("t", file(whole[:size]))


def test_many_blocks_are_all_or_nothing(target, file, refused, rng):
    words = [f"w{i}" for i in range(20_000)]
    rows = rng.standard_normal((len(words), 20), np.float32)
    text = pd.DataFrame(rows, words).to_csv(sep=" ", header=False)
    for contents in text, binary(words, rows):
        target.import_table("t", file(contents), replace=True)
        assert_array_equal(target.read("t", words), rows)
    with refused("repeated", "'w11', on line 12 and line 20001"):
        target.import_table("t", file(text + "w11" + " 0" * 20), replace=True)
    with refused("'big', on line 20001"):
        target.import_table("t", file(text + "big" + " 1e9" * 20), dtype="float16", replace=True)
    assert target.table_info("t").version == 2
    assert_array_equal(target.read("t", words), rows)


def test_the_client_holds_no_copy(server, client, run_python, file):
    path = file("".join(f"w{i}" + " 0.25" * 100 + "\n" for i in range(200_000)))
    script = """
        import sys, sparseops as so
        def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        client = so.connect(sys.argv[1])
        client.tables()
        before = peak()
        client.import_table("t", sys.argv[2])
        print((peak() - before) >> 10)
    """
    assert int(run_python(script, server.address, str(path))) < 40  # the rows are 76 MiB


def test_load(serve, file):
    loads = [str(file(GLOVE)), f"n={file('7 1.5', 'n.txt')}:ids=integers"]
    client = so.connect([serve(shard=f"{i}/2", load=loads).address for i in range(2)])
    assert_array_equal(client.lookup("vectors", WORDS), ROWS)
    assert client.lookup("n", [7]) == 1.5
    with pytest.raises(so.Error, match="'the', on line 1 and line 4"):
        serve(load=str(file(GLOVE + "the 1 2")))


def test_the_command_line(server, client, file, tmp_path):
    def run(*arguments):
        command = [COMMAND, "import", "--address", server.address, "--replace", *arguments]
        subprocess.run(command, check=True, capture_output=True)

    run(file("a,0,1\n7,1.5,2\n", "items.csv"), "--ids", "strings", "--header", "true")
    assert client.read("items", ["7"]).tolist() == [[1.5, 2]]
    np.save(tmp_path / "m.npy", ROWS)
    np.save(tmp_path / "ids.npy", np.int32([9, 4, 5]))
    for ids, keys in (file("\r\n".join(WORDS)), WORDS), (tmp_path / "ids.npy", [9, 4, 5]):
        run(tmp_path / "m.npy", "--keys", ids)
        assert_array_equal(client.read("m", keys), ROWS)
