"""`cmake --install`, and the files for systemd. Slower checks are behind `./run check`."""

import json
import os
import re
import tomllib

import manual
import pytest
from commands import BUILD, HERE, ROOT, VERSION, attempt, run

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


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.M | re.S)


@pytest.fixture(scope="module")
def project(prefix, tmp_path_factory):
    """The build folder of the manual's CMake project, which also has the program in consumer/."""
    source = tmp_path_factory.mktemp("project")
    (cmake,) = code_blocks("cpp.md", "cmake")
    main, fragment = code_blocks("cpp.md", "cpp")
    (program,) = code_blocks("programs.md", "cpp")
    cmake += f"""
        add_executable(consumer {HERE / "consumer/main.cc"})
        target_include_directories(consumer PRIVATE .)
        target_link_libraries(consumer PRIVATE sparseops::client)
    """
    files = {
        "CMakeLists.txt": cmake,
        "main.cc": main,
        "async.inc": fragment,
        "program.inc": program,
    }
    for name, text in files.items():
        (source / name).write_text(text)
    build = source / "build"
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    return build


@pytest.mark.usefixtures("installed_server")
def test_the_manuals_first_program_trains_and_looks_up(prefix, project):
    with so.serve(ephemeral=True) as server:
        assert run(project / "example", server.address).split() == ["2", "1", "1", "1"]
        assert "ads" in run(prefix / "bin/sparseops", "tables", "--address", server.address)


def test_the_manuals_fragments_run(project):
    with so.serve(ephemeral=True) as server:
        lines = run(project / "consumer", server.address).splitlines()
    assert lines[:3] == ["best score 24", "trained on 0", "next row 2"]


@pytest.mark.parametrize("flags", [[], ["--tune"]])
def test_the_client_changes_its_process_only_when_asked(project, flags):
    with so.serve(ephemeral=True) as server:
        result = attempt(project / "consumer", server.address, *flags)
    assert result.returncode == 0, result.stderr
    untouched = not flags
    assert ("large blocks are mapped" in result.stdout) == untouched
    assert ("Potential Mutex deadlock" in result.stderr) == untouched


def installed_headers(prefix):
    folder = prefix / "include"
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*.*")}


def test_the_headers_include_only_each_other_abseil_and_the_standard_library(prefix):
    headers = installed_headers(prefix)
    names = ["api", "client", "dtype", "program", "status_macros", "tensor", "types"]
    assert sorted(headers) == [f"sparseops/{name}.h" for name in names]
    for text in headers.values():
        for name in re.findall(r'^\s*#\s*include\s*[<"](.+)[>"]', text, re.M):
            assert name in headers or name.startswith("absl/") or re.fullmatch("[a-z_]+", name)


def test_only_the_opt_in_header_has_macros_without_our_prefix(prefix):
    headers = installed_headers(prefix)
    unprefixed = {
        (header, macro)
        for header, text in headers.items()
        for macro in re.findall(r"^\s*#\s*define\s+(?!SPARSEOPS_)(\w+)", text, re.M)
    }
    opt_in = "sparseops/status_macros.h"
    assert unprefixed == {(opt_in, "RETURN_IF_ERROR"), (opt_in, "ASSIGN_OR_RETURN")}
    assert [header for header, text in headers.items() if f'"{opt_in}"' in text] == []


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
