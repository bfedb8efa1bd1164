"""Runs clang-tidy on the project's C++, skipping files that passed before with the same inputs."""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sparseops" / "tidy"
TIDY = [
    "clang-tidy",
    "--quiet",
    f"-p={BUILD}",
    f"--header-filter=^{re.escape(str(ROOT))}/(client|kernels|proto|server|tests)/",
    # Highway compiles a kernel once for each SIMD target, and one copy is enough to check.
    "--extra-arg=-DHWY_COMPILE_ONLY_STATIC",
    # Warnings are GCC's job, and some of its flags are unknown to Clang.
    "--extra-arg=-w",
]


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def fingerprint(unit: dict[str, str], tidy_version: bytes) -> str:
    """Hashes all that decides the verdict, but not where the checkout is."""
    command = shlex.split(unit["command"])
    del command[command.index("-o") : command.index("-o") + 2]
    rule = subprocess.check_output([*command, "-M"], cwd=unit["directory"], text=True)
    included = [Path(unit["directory"], name) for name in shlex.split(rule.replace("\\\n", ""))[1:]]
    inputs = [Path(__file__), ROOT / ".clang-tidy", *included]
    flags = " ".join(command).replace(str(ROOT), "").encode()
    return hashlib.sha256(b"".join([tidy_version, flags, *map(digest, inputs)])).hexdigest()


def check(unit: dict[str, str], tidy_version: bytes) -> bool:
    stamp = PASSED / fingerprint(unit, tidy_version)
    if stamp.exists():
        return True
    result = subprocess.run([*TIDY, unit["file"]], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def is_ours(path: Path) -> bool:
    return path.suffix == ".cc" and path.is_relative_to(ROOT) and not path.is_relative_to(BUILD)


def main() -> int:
    """Checks the files or folders named on the command line, or everything."""
    wanted = [Path(name).resolve() for name in sys.argv[1:]] or [ROOT]
    database = json.loads((BUILD / "compile_commands.json").read_text())
    by_path = {Path(unit["file"]).resolve(): unit for unit in database}
    units = [
        u for path, u in by_path.items() if is_ours(path) and any(map(path.is_relative_to, wanted))
    ]
    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["clang-tidy", "--version"])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(functools.partial(check, tidy_version=version), units))
    print(f"clang-tidy: {sum(verdicts)} of {len(units)} files are clean")
    return 0 if units and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
