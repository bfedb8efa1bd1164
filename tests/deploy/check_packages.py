"""Installs the last commit as its users would. Run by `./run check packages`."""

import json
import os
import sys
import zipfile

import pytest
from commands import ROOT, VERSION, attempt, debian_root, run

# grpcio is in the process because its own copy of gRPC must not meet the module's.
PROGRAM = """
import subprocess, sys
import grpc
import sparseops as so

assert so.__file__.startswith(sys.prefix), so.__file__
with so.serve(ephemeral=True) as server:
    grpc.channel_ready_future(grpc.insecure_channel(server.address)).result(timeout=30)
    c = so.connect(server.address)
    c.create_table("ads", dim=2, optimizer=so.Sgd(lr=0.5))
    c.update("ads", [7, 9, 9], [[-2, 0], [0, -2]], [2, 1])
    print(c.lookup("ads", [7, 9, 9], [2, 1]).tolist(), flush=True)
    subprocess.check_call([f"{sys.prefix}/bin/sparseops", "tables", "--address", server.address])
subprocess.check_call([f"{sys.prefix}/bin/sparseops-server", "--version"])
"""


def assert_it_works(*python, cwd):
    lookup, *tables, version = run(*python, "-I", "-c", PROGRAM, cwd=cwd).splitlines()
    assert json.loads(lookup) == [[2, 1], [1, 1]]
    assert "ads" in "".join(tables)
    assert version == VERSION


def sharing_the_compiler_cache(folder):
    """Settings under which a checkout in `folder` compiles with the same commands as this one."""
    return os.environ | {
        "CCACHE_BASEDIR": str(folder),
        "CXX": "c++",
        "SKBUILD_BUILD_DIR": "build",
        "TMPDIR": str(folder),
    }


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run("git", "clone", ROOT, folder / "checkout")
    build = folder / "checkout/deploy/build-wheel"
    run(build, folder / "dist", env=sharing_the_compiler_cache(folder))
    (folder / "checkout").rename(folder / "gone")
    (path,) = (folder / "dist").iterdir()
    print(f"\n{path.name}: {path.stat().st_size / 1e6:.1f} MB")
    return path


def test_the_wheel_works_where_there_is_only_python(wheel, tmp_path):
    root = debian_root("python", "python3-venv")
    assert not list(root.glob("usr/lib/*/libabsl*"))
    run(sys.executable, "-m", "pip", "download", "--dest", tmp_path / "wheels", wheel, "grpcio")
    inside = ["bwrap", "--ro-bind", root, "/", "--dev", "/dev", "--proc", "/proc"]
    inside += ["--bind", tmp_path, "/tmp", "--unshare-net", "--clearenv", "--chdir", "/tmp"]
    run(*inside, "/usr/bin/python3", "-m", "venv", "venv")
    pip = [*inside, "venv/bin/pip", "install", "--no-index", "--find-links=wheels"]
    run(*pip, "sparseops", "grpcio")
    assert_it_works(*inside, "venv/bin/python", cwd=tmp_path)
    assert attempt(*inside, "venv/bin/sparseops-server", "--no-such-flag").returncode == 2


def test_the_wheel_has_a_notice_for_each_library(wheel):
    information = zipfile.Path(wheel) / f"sparseops-{VERSION}.dist-info"
    # auditwheel's own record of what it copied in.
    record = json.loads((information / "sboms/auditwheel.cdx.json").read_text())
    bundled = {part["name"] for part in record["components"]} - {"sparseops"}
    assert "libprotobuf32" in bundled
    assert bundled <= {notice.name for notice in (information / "licenses/bundled").iterdir()}
    assert "Apache License" in (information / "licenses/LICENSE").read_text()


def test_pip_installs_from_git(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    environment = sharing_the_compiler_cache(tmp_path) | {"CMAKE_ARGS": "-DSPARSEOPS_CUDA=OFF"}
    run(tmp_path / "venv/bin/pip", "install", f"git+file://{ROOT}", "grpcio", env=environment)
    assert_it_works(tmp_path / "venv/bin/python", cwd=tmp_path)
