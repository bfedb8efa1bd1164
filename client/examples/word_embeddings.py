"""Serves a real checkpoint's word embeddings straight from its safetensors file.

The server pools each sentence's words into one vector, which is checked against PyTorch and used
for a small search. Needs the huggingface-hub, safetensors and torch packages.
"""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import sparseops as so

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TENSOR = "embeddings.word_embeddings.weight"

QUERY = "a kitten sleeping on a sofa"
DOCUMENTS = [
    "stock markets fell sharply this morning",
    "the cat is asleep on the couch",
    "a dog runs through the park",
    "boil the pasta for ten minutes",
]


def main() -> None:
    checkpoint = hf_hub_download(MODEL, "model.safetensors")
    vocabulary = Path(hf_hub_download(MODEL, "vocab.txt")).read_text("utf-8").splitlines()

    # Each word above is a whole token of this model. Other text needs the model's tokenizer.
    bags = [[vocabulary.index(word) for word in text.split()] for text in [QUERY, *DOCUMENTS]]
    keys = np.concatenate(bags)
    offsets = np.cumsum([0, *map(len, bags)])

    # The same as: sparseops-server --ephemeral --load words=FILE:TENSOR
    with so.serve(ephemeral=True, load=f"words={checkpoint}:{TENSOR}") as server:
        client = so.connect(server.address)
        print(f"Serving {client.table_info('words').size:,} word embeddings of {MODEL}")
        served = client.lookup("words", keys, offsets=offsets, pooling="mean")

    expected = torch.nn.functional.embedding_bag(
        torch.from_numpy(keys),
        load_file(checkpoint)[TENSOR],
        torch.from_numpy(offsets),
        mode="mean",
        include_last_offset=True,
    ).numpy()
    np.testing.assert_allclose(served, expected, atol=1e-6)
    print(f"Largest difference from PyTorch's embedding_bag: {np.abs(served - expected).max():.1e}")

    query, *documents = served / np.linalg.norm(served, axis=1, keepdims=True)
    print(f'\nCosine similarity to "{QUERY}":')
    for similarity, text in sorted(zip(documents @ query, DOCUMENTS, strict=True), reverse=True):
        print(f"  {similarity:5.2f}  {text}")


if __name__ == "__main__":
    main()
