"""PyTorch modules whose rows, and the optimizer that trains them, are in a sparseops server.

To follow a training step, read `_module`, `_lookup`, `_backward`, `_gradient`, `_stepping` and
`_update`, in that order. Importing this package adds hooks to PyTorch's optimizers and to
DistributedDataParallel. They do nothing for a model without served modules.
"""

from sparseops.torch import _ddp, _stepping
from sparseops.torch._bag import EmbeddingBag
from sparseops.torch._checkpoint import load, save
from sparseops.torch._collection import EmbeddingBagCollection, EmbeddingCollection
from sparseops.torch._conversion import convert
from sparseops.torch._embedding import Embedding
from sparseops.torch._module import configure
from sparseops.torch._optimizer import Optimizer

__all__ = [
    "Embedding",
    "EmbeddingBag",
    "EmbeddingBagCollection",
    "EmbeddingCollection",
    "Optimizer",
    "configure",
    "convert",
    "load",
    "save",
]

_stepping.install()
_ddp.install()
