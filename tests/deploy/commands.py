"""What the checks of packages and containers share."""

import re
import shutil
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
CACHE = BUILD / "check"
VERSION = re.search(r"sparseops VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]


def attempt(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def run(*command, **options):
    """Returns the standard output of a command that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, (
        f"{result.args}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    )
    return result.stdout


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value


def debian_root(name, *packages):
    """A minimal Debian 12 that, like its slim image, has no manuals or translations. It is kept."""
    root = CACHE / name
    if not root.exists():
        draft = CACHE / f"{name}.draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        include = [f"--include={','.join(packages)}"] if packages else []
        run("debootstrap", "--variant=minbase", *include, "bookworm", draft)
        unwanted = ["usr/share/info", "usr/share/locale", "usr/share/man", "usr/share/doc"]
        unwanted += ["var/cache/apt", "var/lib/apt/lists"]
        run("find", *unwanted, "-type", "f", "!", "-name", "copyright", "-delete", cwd=draft)
        (draft / "etc/apt/apt.conf.d/no-cache").write_text(
            'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";\n'
            'DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; };\n'
        )
        draft.rename(root)
    return root
