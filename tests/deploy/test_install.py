"""`cmake --install`, and the files for systemd. Slower checks are behind `./run check`."""

import json
import os
import re
import tomllib

import manual
import pytest
from commands import BUILD, HERE, ROOT, VERSION, run

import sparseops as so


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved, so nothing in it may know its place."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "before")
    return (folder / "before").rename(folder / "after")


@pytest.fixture
def installed_server(prefix, monkeypatch):
    monkeypatch.setenv("SPARSEOPS_SERVER", str(prefix / "bin/sparseops-server"))


@pytest.mark.usefixtures("installed_server")
def test_a_cmake_project_trains_and_looks_up(prefix, tmp_path):
    source = HERE / "consumer"
    run("cmake", "-G", "Ninja", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    with so.serve(ephemeral=True) as server:
        assert run(tmp_path / "consumer", server.address).split() == ["2", "1", "1", "1"]
        assert "ads" in run(prefix / "bin/sparseops", "tables", "--address", server.address)


def test_the_manual_gives_that_projects_cmake_lines():
    lines = manual.take("install.md", "find_package").replace("your_program", "consumer")
    project = (HERE / "consumer/CMakeLists.txt").read_text()
    assert set(lines.splitlines()) <= set(project.splitlines())


def test_the_cmake_package_does_not_name_the_checkout(prefix):
    files = list(prefix.rglob("*.cmake"))
    assert files
    assert [file.name for file in files if f"{ROOT}{os.sep}" in file.read_text()] == []


def test_everything_has_one_version(prefix):
    for program in ["sparseops", "sparseops-server"]:
        assert VERSION in run(prefix / "bin" / program, "--version").split()
    assert f"\nversion: {VERSION}\n" in (ROOT / "deploy/helm/Chart.yaml").read_text()


@pytest.mark.usefixtures("installed_server")
def test_the_service_keeps_tables_in_its_state_directory(tmp_path):
    *copies, enable = manual.commands(manual.take("deploy.md", "sudo cp deploy/sparseops.toml"))
    (tmp_path / "etc/systemd/system").mkdir(parents=True)
    for _sudo, *command, target in copies:
        run(*command, f"{tmp_path}{target}", cwd=ROOT)
    unit = (tmp_path / f"etc/systemd/system/{enable[-1]}.service").read_text()
    config = tmp_path / re.search(r"^ExecStart=.* --config /(\S+)", unit, re.M)[1]
    text = config.read_text()
    state = tomllib.loads(text)["data-dir"]
    assert f"\nStateDirectory={state.removeprefix('/var/lib/')}\n" in unit

    config.write_text(text.replace(state, str(tmp_path / "state")))
    with so.serve(config=config) as server:
        so.connect(server.address).create_table("ads", dim=2)
    with so.serve(data_dir=tmp_path / "state") as server:
        assert so.connect(server.address).table_info("ads").dim == 2


def test_no_file_of_the_product_is_less_optimised_than_the_rest():
    """The linker may pick any file's copy of a template for the whole program."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    product = [entry for entry in entries if " -o tests/" not in entry["command"]]
    assert len(product) > 100
    assert [e["file"] for e in product if re.search(r" -O[01gs] ", e["command"])] == []
