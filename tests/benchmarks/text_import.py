"""How fast a word2vec text file is imported, beside gensim's loader, and in how much memory."""

import os
import time
from pathlib import Path

import numpy as np

import sparseops as so

from .memory import resident_bytes
from .storage import data_directory

_DIM = 300
_DISTINCT = 1000
_MIN_SPEEDUP = 2
_MAX_GROWTH_MIB = 32


def _write(path: Path, rows: int) -> None:
    """With five significant digits, as in GloVe."""
    vectors = np.random.default_rng(0).normal(0, 0.4, (_DISTINCT, _DIM))
    lines = [" ".join(f"{value:.5g}" for value in vector) for vector in vectors]
    with path.open("w") as file:
        file.write(f"{rows} {_DIM}\n")
        file.writelines(f"word{row} {lines[row % _DISTINCT]}\n" for row in range(rows))


def _import(client: so.Client, path: Path) -> tuple[float, float]:
    """The seconds, and the MiB by which this process grew at its peak."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes(os.getpid(), peak=True)
    start = time.perf_counter()
    client.import_table("words", path, replace=True)
    seconds = time.perf_counter() - start
    return seconds, (resident_bytes(os.getpid(), peak=True) - before) / 2**20


def report(rows: int = 400_000) -> list[bool]:
    from gensim.models import KeyedVectors

    with data_directory() as folder, so.serve(ephemeral=True, device="cpu") as server:
        path = Path(folder) / "vectors.txt"
        _write(path, rows)
        client = so.connect(server.address)
        seconds, growth = _import(client, path)
        start = time.perf_counter()
        peer = KeyedVectors.load_word2vec_format(str(path))
        peer_seconds = time.perf_counter() - start
        words = peer.index_to_key[::97]
        np.testing.assert_allclose(client.read("words", words), peer[words], rtol=2e-7)
        size = path.stat().st_size / 2**20
    met = [peer_seconds >= _MIN_SPEEDUP * seconds, growth <= _MAX_GROWTH_MIB]
    fast, small = ("met" if each else "MISSED" for each in met)
    print(
        f"  {rows} x {_DIM} ({size:.0f} MiB) in {seconds:.2f} s, against {peer_seconds:.2f} s for"
        f" gensim: {peer_seconds / seconds:.1f}x; target {_MIN_SPEEDUP}x: {fast}\n"
        f"  the client grew by {growth:.0f} MiB; bound {_MAX_GROWTH_MIB} MiB: {small}"
    )
    return met
