"""Runs clang-tidy on the project's C++, skipping files that passed before with the same inputs.

Nearly all of its time goes on library headers, so a folder's files are checked as one.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sparseops" / "tidy"
TIDY = [
    "clang-tidy",
    "--quiet",
    f"--config-file={ROOT / '.clang-tidy'}",
    f"--header-filter=^{re.escape(str(ROOT))}/(client|common|kernels|server|tests)/",
    # Highway compiles a kernel once for each SIMD target, and one copy is enough to check.
    "--extra-arg=-DHWY_COMPILE_ONLY_STATIC",
    # Warnings are GCC's job, except that only Clang checks which lock guards what.
    "--extra-arg=-Wno-everything",
    "--extra-arg=-Wthread-safety",
    "--extra-arg=-ferror-limit=0",
]
Unit = dict[str, str]


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def command_of(unit: Unit) -> tuple[str, ...]:
    """The compiler and its flags, without the input and the output."""
    command = shlex.split(unit["command"])
    return tuple(command[: command.index("-o")])


def stamp_of(unit: Unit, tidy_version: bytes) -> Path:
    """Named by a hash of all that decides the verdict, but not of where the checkout is."""
    command = [*command_of(unit), unit["file"]]
    rule = subprocess.check_output([*command, "-M"], cwd=unit["directory"], text=True)
    included = [Path(unit["directory"], name) for name in shlex.split(rule.replace("\\\n", ""))[1:]]
    inputs = [Path(__file__), ROOT / ".clang-tidy", *included]
    flags = " ".join(command).replace(str(ROOT), "").encode()
    return (
        PASSED / hashlib.sha256(b"".join([tidy_version, flags, *map(digest, inputs)])).hexdigest()
    )


def complaints(files: list[str], command: tuple[str, ...]) -> str | None:
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(f'#include "{file}"\n' for file in files)
        joined.flush()
        source = files[0] if len(files) == 1 else joined.name
        result = subprocess.run([*TIDY, source, "--", *command[1:]], capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode != 0 else None


def check(stamps: dict[str, Path], command: tuple[str, ...]) -> int:
    """Returns how many of the files are clean."""
    output = complaints(list(stamps), command)
    if output is None:
        for stamp in stamps.values():
            stamp.touch()
        return len(stamps)
    if len(stamps) == 1:
        print(output, flush=True)
        return 0
    # Two files may only have used the same private name, so the accused get a run of their own.
    accused = [file for file in stamps if re.search(rf"{re.escape(file)}:[\d:]+ error", output)]
    groups = [[file] for file in accused or stamps]
    groups.append([file for file in stamps if accused and file not in accused])
    return sum(check({file: stamps[file] for file in group}, command) for group in groups if group)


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
        stamps = pool.map(functools.partial(stamp_of, tidy_version=version), units)
        batches: dict[tuple[Path, tuple[str, ...]], dict[str, Path]] = defaultdict(dict)
        for unit, stamp in zip(units, stamps, strict=True):
            if not stamp.exists():
                batches[Path(unit["file"]).parent, command_of(unit)][unit["file"]] = stamp
        clean = pool.map(check, batches.values(), [command for _, command in batches])
        faulty = sum(map(len, batches.values())) - sum(clean)
    print(f"clang-tidy: {len(units) - faulty} of {len(units)} files are clean")
    return 0 if units and not faulty else 1


if __name__ == "__main__":
    sys.exit(main())
