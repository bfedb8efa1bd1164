"""Strings as keys, through one hash that never changes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sparseops as so

# From the xxhash package's xxh3_64. The lengths cover each of XXH3's code paths.
GOLDEN = {
    "": 0x2D06800538D394C2,
    "a": 0xE6C632B61E964E1F,
    "café": 0x4C83DBD5F29D367F,
    "user=1234567": 0x3F71A73064AB7777,
    "x" * 100: 0xC90984FFDF50CE42,
    "x" * 200: 0x50EF124FB1E4DE53,
    "日本語" * 100: 0x36D359FFB0A8FA0A,
}


def test_the_hash_is_xxh3_of_the_utf8_bytes():
    expected = np.uint64(list(GOLDEN.values())).view(np.int64)
    assert_array_equal(so.hash_keys(list(GOLDEN)), expected, strict=True)
    assert_array_equal(so.hash_keys([text.encode() for text in GOLDEN]), expected)


def test_the_hash_keeps_the_shape_and_every_byte():
    assert so.hash_keys([]).shape == (0,)
    assert so.hash_keys("a") == so.hash_keys([["a", "b"]])[0, 0]
    assert len(set(so.hash_keys([["a", "a\0"], [b"\xff", "\xff"]]).flat)) == 4


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.array,
        lambda keys: np.array(keys, object),
        lambda keys: np.array(keys, np.dtypes.StringDType()),
        lambda keys: np.array([key.encode() for key in keys]),
        lambda keys: [keys[0].encode(), *keys[1:]],
    ],
)
def test_every_call_takes_strings(client, form):
    keys = ["café", "b", ""]
    client.create_table("t", dim=1, optimizer=so.Sgd(1))
    client.write("t", form(keys), [[1], [2], [4]])
    client.update("t", form(keys), [[-8], [0], [0]])
    assert client.read("t", so.hash_keys(keys)).tolist() == [[9], [2], [4]]
    assert client.read("t", form(keys)).tolist() == [[9], [2], [4]]
    assert client.lookup("t", form(keys), [3], padding_key=form(keys)[0]).item() == 6
    assert client.lookup("t", form(keys), [3], padding_key=form(keys[1:2])).item() == 13
    client.delete("t", form(keys))
    assert client.table_info("t").size == 0


@pytest.mark.parametrize("keys", [["a", 1], [1, "a"], ["a", None], np.array(["a", 1], object)])
def test_strings_do_not_mix_with_other_keys(client, refused, keys):
    with refused("lookup: keys", "must all be str or bytes"):
        client.lookup("t", keys)


def test_only_keys_are_hashed(client, refused):
    with refused("lookup: lengths", "integers"):
        client.lookup("t", ["a"], ["1"])
    with refused("seed", "integers"):
        client.create_table("t", dim=1, init=so.Normal(1, seed="a"))
    with refused("hash_keys", "surrogates"):
        so.hash_keys(["\ud800"])
