"""The folder of a Hugging Face model."""

import json
import re
from collections.abc import Collection
from pathlib import Path

from sparseops import _convert
from sparseops._convert import RefusedError
from sparseops._readers.vectors import NativeFile

# In the order in which transformers looks for them.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_TOKEN_TABLE = re.compile(
    r"(^|\.)(word_embeddings?|embed_tokens|wte|tok_embeddings|token_embedding|embed_in|shared)"
    r"\.weight$"
)


def weights_in(folder: Path) -> Path:
    for name in _WEIGHTS:
        if (folder / name).exists():
            return folder / name
    raise RefusedError(f"is a folder without {' or '.join(_WEIGHTS)}; name a file in it")


def token_table(names: Collection[str]) -> str | None:
    """The name of the token embeddings, if exactly one tensor has a usual name for them."""
    found = [name for name in names if _TOKEN_TABLE.search(name)]
    # The encoder and the decoder of T5 and BART have the shared table under their own names too.
    found = [name for name in found if name.endswith("shared.weight")] or found
    return found[0] if len(found) == 1 else None


def token_table_in(path: Path) -> NativeFile:
    """Picks the token embeddings of a safetensors file or index."""
    if path.suffix == ".json":
        names = list(json.loads(path.read_bytes())["weight_map"])
    else:
        with _convert.optional("safetensors", "huggingface").safe_open(path, "numpy") as file:
            names = file.keys()
    table = token_table(names)
    return NativeFile(path, table, tuple(name for name in names if name != table))
