import shutil
import signal
import subprocess

import grpc
import pytest

import sparseops as so


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Two authorities, "a" and "b", each with a certificate for 127.0.0.1 and its key."""
    folder = tmp_path_factory.mktemp("pki")

    def openssl(command):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)

    new = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for name in "ab":
        openssl(f"req -x509 {new} -subj /CN=ca-{name} -keyout {name}.ca.key -out {name}.ca")
        names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        openssl(f"req {new} {names} -keyout {name}.key -out {name}.csr")
        sign = f"x509 -req -in {name}.csr -CA {name}.ca -CAkey {name}.ca.key -copy_extensions copy"
        openssl(f"{sign} -out {name}.pem")
    openssl(f"{sign} -days -1 -out expired.pem")
    openssl("pkey -in b.key -aes256 -passout pass:word -out locked.key")
    (folder / "cut.pem").write_text(
        (folder / "b.pem").read_text() + "-----BEGIN CERTIFICATE-----\nM"
    )
    (folder / "tokens").write_text("admin s3cret\n")
    return folder


def answers(front, pki, ca, own=None):
    """Whether a new connection works that trusts `ca` and shows the certificate `own`."""
    files = [f"{ca}.ca", *([f"{own}.key", f"{own}.pem"] if own else [])]
    credentials = ca and grpc.ssl_channel_credentials(*[(pki / f).read_bytes() for f in files])
    call = front.channel(credentials).unary_unary("/sparseops.v1.SparseOps/ListTables")
    code = call.future(b"", timeout=60).code().name
    assert code in ("OK", "UNAVAILABLE")
    return code == "OK"


def test_speaks_only_tls(start, pki):
    front = start(tls_cert=pki / "a.pem", tls_key=pki / "a.key")
    assert [answers(front, pki, ca) for ca in ("a", "b", None)] == [True, False, False]


def test_mutual_tls_admits_only_certified_clients(start, pki):
    front = start(tls_cert=pki / "a.pem", tls_key=pki / "a.key", tls_client_ca=pki / "b.ca")
    assert [answers(front, pki, "a", own) for own in ("b", "a", None)] == [True, False, False]


def test_certificates_are_renewed_and_a_bad_one_keeps_the_old(start, pki, tmp_path, wait_for):
    cert, key = shutil.copy(pki / "a.pem", tmp_path), shutil.copy(pki / "a.key", tmp_path)
    front = start(tls_cert=cert, tls_key=key, listen=["127.0.0.1:0", "127.0.0.1:0"])
    earlier = front.connect(tls=pki / "a.ca", retry=False)
    earlier.create_table("t", 1)

    shutil.copy(pki / "b.pem", cert)
    assert "not the key" in front.send_signal(signal.SIGHUP, "old certificates stay")
    assert answers(front, pki, "a")

    shutil.copy(pki / "b.key", key)  # with no signal
    wait_for(lambda: front.server.log.count("using the certificate") == 2)
    assert not answers(front, pki, "a")
    for address in front.server.addresses:
        assert so.connect(address, tls=pki / "b.ca").tables() == ["t"]
    assert earlier.tables() == ["t"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"tls_key": None}, "--tls-cert requires --tls-key"),
        ({"tls_cert": None, "tls_key": None, "tls_client_ca": "a.ca"}, "requires --tls-cert"),
        ({"tls_cert": "absent.pem"}, "--tls-cert.*absent.pem"),
        ({"tls_cert": "b.key"}, "--tls-cert.*no PEM certificate"),
        ({"tls_cert": "cut.pem"}, "--tls-cert.*certificate 2 is damaged"),
        ({"tls_cert": "expired.pem"}, "--tls-cert.*expired"),
        ({"tls_key": "a.key"}, "--tls-key.*not the key"),
        ({"tls_key": "locked.key"}, "--tls-key.*password"),
        ({"tls_client_ca": "tokens"}, "--tls-client-ca.*no PEM certificate"),
    ],
)
def test_a_bad_file_is_named(start, pki, flags, words):
    flags = {"tls_cert": "b.pem", "tls_key": "b.key"} | flags
    with pytest.raises(so.Error, match=words):
        start(**{flag: name and pki / name for flag, name in flags.items()})


TLS = {"tls_cert": "a.pem", "tls_key": "a.key"}
TOKENS = {"token_file": "tokens"}


@pytest.mark.parametrize(
    ("files", "insecure", "allowed"),
    [
        ({}, False, False),
        (TLS, False, False),
        (TOKENS, False, False),
        (TLS | TOKENS, False, True),
        (TLS | {"tls_client_ca": "a.ca"}, False, True),
        ({}, True, True),
    ],
)
def test_an_address_beyond_loopback_needs_protection(start, pki, files, insecure, allowed):
    flags = {flag: pki / name for flag, name in files.items()}
    # The missing checkpoint stops a server that passes the rule before it listens.
    with pytest.raises(so.Error, match="no file" if allowed else "--insecure"):
        start(listen="0.0.0.0:0", load=pki / "absent.npy", insecure=insecure, **flags)
