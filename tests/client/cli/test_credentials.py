import secrets
import subprocess

import pytest

import sparseops as so


def make_certificate(folder, name):
    """Self-signed, so it is its own authority."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-nodes", "-days", "1", "-out", cert, "-keyout", key]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
    subprocess.run([*command, "-addext", f"subjectAltName=DNS:{name}"], check=True)
    return cert, key


def test_tokens(cli, client, tmp_path):
    read, admin = secrets.token_hex(16), secrets.token_hex(16)
    (tmp_path / "all").write_text(f"read {read}\nadmin {admin}\n")
    (tmp_path / "admin").write_text(admin + "\n")
    reader = {"SPARSEOPS_TOKEN": read}
    with so.serve(ephemeral=True, device="cpu", token_file=tmp_path / "all") as server:
        there = ["--address", server.address]
        assert "--token-file" in cli("status", *there, code=5)
        cli("status", *there, env=reader)
        cli("create", "t", "--dim", 1, *there, env=reader, code=5)
        cli("create", "t", "--dim", 1, *there, "--token-file", tmp_path / "admin", env=reader)
        assert "may be left" not in cli("load", "--preset", "rank-1", *there, env=reader, code=5)
        assert admin not in cli("status", *there, "--token-file", tmp_path / "all", code=2)

        client.create_table("u", dim=1)
        cli("reshard", "--to", server.address, "--to-token-file", tmp_path / "admin")
        assert [table["name"] for table in cli.json("tables", *there, env=reader)] == ["t", "u"]


@pytest.mark.parametrize("source", ["flags", "variables"])
def test_mutual_tls(cli, tmp_path, source):
    cert, key = make_certificate(tmp_path, "server")
    own_cert, own_key = make_certificate(tmp_path, "client")
    settings = [
        ("--tls-ca", "SPARSEOPS_TLS_CA", cert),
        ("--tls-server-name", "SPARSEOPS_TLS_SERVER_NAME", "server"),
        ("--tls-cert", "SPARSEOPS_CLIENT_TLS_CERT", own_cert),
        ("--tls-key", "SPARSEOPS_CLIENT_TLS_KEY", own_key),
    ]
    flags = {"tls_cert": cert, "tls_key": key, "tls_client_ca": own_cert}
    with so.serve(ephemeral=True, device="cpu", **flags) as server:
        for given, code in [(settings, 0), (settings[:2], 4), (settings[1:], 4), ([], 4)]:
            words = [f"{flag}={value}" for flag, _, value in given if source == "flags"]
            env = {name: str(value) for _, name, value in given if source == "variables"}
            cli("status", "--address", server.address, *words, env=env, code=code)
