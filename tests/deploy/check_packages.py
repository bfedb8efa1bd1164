"""Installs the last commit as its users would. Run by `./run check packages`."""

import json
import os
import shutil
import sys
import zipfile

import manual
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
    shutil.copytree(wheel.parent, tmp_path / "dist")
    install = manual.take("install.md", "pip install dist/").strip()
    run(*inside, "/bin/sh", "-c", f"venv/bin/{install} --no-index --find-links=wheels grpcio")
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
    apt, (pip, *arguments) = manual.commands(manual.take("install.md", "xargs"))
    run(*(word for word in apt if word != "sudo"), "--simulate", cwd=ROOT)
    arguments[arguments.index(".")] = f"git+file://{ROOT}"
    run(tmp_path / "venv/bin" / pip, *arguments, "grpcio", env=environment)
    assert_it_works(tmp_path / "venv/bin/python", cwd=tmp_path)


def test_cmake_installs_the_programs(tmp_path):
    run("git", "clone", ROOT, tmp_path / "checkout")
    script = manual.take("install.md", "cmake -S").replace("sudo ", "")
    environment = sharing_the_compiler_cache(tmp_path) | {"DESTDIR": str(tmp_path)}
    run("sh", "-ec", script, cwd=tmp_path / "checkout", env=environment)
    assert VERSION in run(tmp_path / "usr/local/bin/sparseops-server", "--version").split()


def test_conda_forge_has_all_that_cmake_looks_for(tmp_path):
    environment = os.environ | {"MAMBA_ROOT_PREFIX": str(tmp_path / "mamba")}
    run("sh", "-ec", manual.take("install.md", "micromamba create"), env=environment)
    options = ["-DSPARSEOPS_CUDA=OFF", "-DSPARSEOPS_PYTHON=OFF", "-DSPARSEOPS_TESTS=OFF"]
    configure = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path / "build", *options]
    run("micromamba", "run", "-n", "sparseops", *configure, env=environment)
    cache = (tmp_path / "build/CMakeCache.txt").read_text()
    assert f"gRPC_DIR:PATH={tmp_path}/mamba/" in cache
