"""The sparseops client against a server with TLS and tokens."""

import pytest
from test_tls import pki  # noqa: F401

import sparseops as so

# ruff: noqa: F811


def test_the_client_trains_over_mutual_tls_with_a_token_on_shards(start, pki):
    flags = {"tls_cert": pki / "a.pem", "tls_key": pki / "a.key", "tls_client_ca": pki / "b.ca"}
    fronts = [start(shard=f"{i}/2", token_file=pki / "tokens", **flags) for i in range(2)]
    tls = so.Tls(pki / "a.ca", pki / "b.pem", pki / "b.key")
    client = so.connect([front.server.address for front in fronts], tls=tls, token="s3cret")
    client.import_table("t", [[1.0], [2.0]], optimizer=so.Sgd(1))
    client.futures.update("t", [0, 1], [[-1]], [2]).result()
    assert client.lookup("t", [0, 1], [2]) == 5


@pytest.mark.parametrize(
    ("files", "name", "words"),
    [
        (None, None, "if the server uses TLS, set tls"),
        (["b.ca", "b.pem", "b.key"], None, "certificate verify failed"),
        (["a.ca", "b.pem", "b.key"], "other", "Peer name other is not in"),
        (["a.ca"], None, "accepts this client's cert"),
        (["a.ca", "b.pem", "a.key"], None, "cert and key are valid"),
    ],
)
def test_the_client_gives_up_on_a_bad_handshake_and_says_why(start, pki, files, name, words):
    front = start(tls_cert=pki / "a.pem", tls_key=pki / "a.key", tls_client_ca=pki / "b.ca")
    tls = files and so.Tls(*[pki / file for file in files], server_name=name)
    with pytest.raises(so.Error, match=words) as error:
        front.connect(tls=tls, timeout=None, connect_timeout=0.05).tables()
    assert error.value.code == "UNAVAILABLE"
