"""What `Embedding` and `EmbeddingBag`, the modules of a single table, share."""

from types import EllipsisType
from typing import Any

from sparseops import _convert
from sparseops._client import Client
from sparseops._initializers import Normal
from sparseops._tables import TableInfo
from sparseops.torch._attach import TableSettings, open_table, seed_for
from sparseops.torch._keys import Keys, read_keys
from sparseops.torch._lookup import LookupModule


class SingleTableModule(LookupModule):
    """Attaches to one table, and reads keys for it."""

    # Code that finds a module by its PyTorch class may read these, as DDP does.
    max_norm, norm_type, scale_grad_by_freq, sparse = None, 2.0, False, False

    def __getattr__(self, name: str) -> Any:
        if name == "weight":
            raise AttributeError(
                f"a served {type(self).__name__} has no weight, as its rows are in a server. Use "
                "the weight before convert(), use state_dict(), or keep the module local with "
                "convert(..., exclude=[its path])"
            )
        return super().__getattr__(name)

    @staticmethod
    def _unsupported(max_norm: float | None, scale_grad_by_freq: bool) -> str | None:
        """Why these arguments of PyTorch's module cannot be served, if they cannot."""
        if max_norm is not None:
            return "max_norm is not supported: a lookup changes no row"
        return "scale_grad_by_freq is not supported" if scale_grad_by_freq else None

    @classmethod
    def _padding_key(cls, rows: int | None, padding_idx: int | str | None) -> int | None:
        """The key that `padding_idx` names. In a table with `rows`, it may count from the end."""
        if padding_idx is None:
            return None
        convert: Any = _convert.key if rows is None else _convert.integer
        key = int(_convert.checked(cls.__name__, "padding_idx", convert, padding_idx))
        if rows is not None and not -rows <= key < rows:
            raise cls._error(f"padding_idx = {key} is not in [{-rows}, {rows})")
        return key if rows is None else key % rows

    def _open(
        self, client: Client, needs: TableSettings, padding_idx: int | str | None, device: Any
    ) -> None:
        """Initialises the module, and creates its table unless that exists."""
        init_is_given = needs.init is not None
        init = needs.init if init_is_given else Normal(1, seed_for(needs.name))
        needs = needs._replace(init=init, padding_key=self._padding_key(needs.rows, padding_idx))
        info = open_table(type(self).__name__, client, needs, init_is_given)
        self._serve(client, info, needs.padding_key)
        self.to(device, needs.dtype).requires_grad_(needs.optimizer is not None)

    def _serve(
        self, client: Client, table: TableInfo, padding_idx: int | str | EllipsisType | None
    ) -> None:
        """Initialises the module. `...` stands for the table's padding key."""
        self._attach(client, {"": table})
        self.table = table.name
        self.num_embeddings = table.rows
        self.embedding_dim = table.dim
        self.padding_idx = (
            table.padding_key if padding_idx is ... else self._padding_key(table.rows, padding_idx)
        )

    def _keys(self, input: Any) -> Keys:
        return read_keys(type(self).__name__, "input", input, self._tables[""])
