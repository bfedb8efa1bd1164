"""TorchRec is imported only once its objects have been passed in."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from sparseops._client import Client
from sparseops._convert import on_host
from sparseops._initializers import Initializer, Uniform
from sparseops._optimizers import Optimizer
from sparseops._tables import TableInfo
from sparseops.torch._batch import Feature, host_copy
from sparseops.torch._module import Bags, ServedModule, seed_for

if TYPE_CHECKING:
    from torchrec import EmbeddingBagConfig, KeyedJaggedTensor, KeyedTensor

_DTYPES = {"FP32": "float32", "FP16": "float16", "BF16": "bfloat16"}


class EmbeddingBagCollection(ServedModule):
    """Stands in for TorchRec's. A call is one lookup, and a backward pass one update.

    Creates a table named `prefix` + its name for each config, unless it exists with these settings.
    With `use_virtual_table` any int64 is a key. With `optimizer=None` the rows are frozen.
    """

    def __init__(
        self,
        tables: Sequence["EmbeddingBagConfig"],
        is_weighted: bool = False,
        device: Any = None,
        *,
        client: Client,
        optimizer: Optimizer | None,
        prefix: str = "",
        init: Initializer | None = None,
    ) -> None:
        self._check_configs(tables)
        settings = [self._table_settings(config, prefix + config.name, init) for config in tables]
        infos = [client.create_table(**s, optimizer=optimizer, exist_ok=True) for s in settings]
        self._serve(client, tables, infos, is_weighted, device)

    @classmethod
    def _from_tables(
        cls,
        client: Client,
        configs: Sequence["EmbeddingBagConfig"],
        tables: Sequence[TableInfo],
        is_weighted: bool,
    ) -> Self:
        module = cls.__new__(cls)
        module._serve(client, configs, tables, is_weighted, None)
        return module

    @classmethod
    def _check_configs(cls, configs: Sequence["EmbeddingBagConfig"]) -> None:
        if not configs:
            raise cls._refusal("there are no tables")
        name, count = Counter(config.name for config in configs).most_common(1)[0]
        if count > 1:
            raise cls._refusal(f"{count} tables are named {name!r}")
        for config in configs:
            if config.pooling.name not in ("SUM", "MEAN"):
                pooling = f"{config.pooling.name}, but must be SUM or MEAN"
                raise cls._refusal(f"the pooling of {config.name!r} is {pooling}")

    @classmethod
    def _table_settings(
        cls, config: "EmbeddingBagConfig", table: str, init: Initializer | None
    ) -> dict[str, Any]:
        if config.data_type.name not in _DTYPES:
            dtype = f"{config.data_type.name}, but must be one of {', '.join(_DTYPES)}"
            raise cls._refusal(f"the data_type of {config.name!r} is {dtype}")
        if config.virtual_table_eviction_policy is not None:
            raise cls._refusal(
                f"{config.name!r} has an eviction policy; use Client.alter_table", "UNIMPLEMENTED"
            )
        if init is None:
            fill: Any = config.init_fn
            if not (
                isinstance(fill, functools.partial)
                and fill.func is torch.nn.init.uniform_
                and fill.keywords.keys() == {"a", "b"}
            ):
                raise cls._refusal(
                    f"a server cannot run the init_fn of {config.name!r}. Give init=, or build "
                    "TorchRec's module and convert it",
                    "UNIMPLEMENTED",
                )
            init = Uniform(fill.keywords["a"], fill.keywords["b"], seed_for(table))
        return {
            "name": table,
            "dim": config.embedding_dim,
            "rows": None if config.use_virtual_table else config.num_embeddings,
            "dtype": _DTYPES[config.data_type.name],
            "init": init,
        }

    def _serve(
        self,
        client: Client,
        configs: Sequence["EmbeddingBagConfig"],
        tables: Sequence[TableInfo],
        is_weighted: bool,
        device: Any,
    ) -> None:
        pairs = list(zip(configs, tables, strict=True))
        self._attach(client, {f"embedding_bags.{c.name}.": table for c, table in pairs}, device)
        self._configs = list(configs)
        self._is_weighted = is_weighted
        for config in configs:  # as TorchRec does; its models read these back
            config.feature_names = config.feature_names or [config.name]
        uses = [(name, config, table) for config, table in pairs for name in config.feature_names]
        self._features = [Feature(t.name, t.dim, c.pooling.name.lower()) for _, c, t in uses]
        self._dims = [feature.dim for feature in self._features]
        self._input_names = [name for name, _, _ in uses]
        counts = Counter(self._input_names)
        self._output_names = [n if counts[n] == 1 else f"{n}@{c.name}" for n, c, _ in uses]

    def forward(self, features: "KeyedJaggedTensor") -> "KeyedTensor":
        """Pools each table's features, side by side in the order of the configs."""
        from torchrec import KeyedTensor

        return KeyedTensor(self._output_names, self._dims, self._pool(features))

    def prefetch(self, features: "KeyedJaggedTensor") -> None:
        """Starts the lookup for a later call with equal features, which may miss one update."""
        self._prefetch(features)

    def _bags(self, *inputs: Any) -> Bags:
        from torchrec import KeyedJaggedTensor

        (features,) = inputs
        if not isinstance(features, KeyedJaggedTensor):
            raise self._refusal(f"features is a {type(features).__name__}, not a KeyedJaggedTensor")
        if features.variable_stride_per_key() or features.inverse_indices_or_none() is not None:
            raise self._refusal("all features must have one batch size", "UNIMPLEMENTED")
        if self._is_weighted and features.weights_or_none() is None:
            raise self._refusal("it is weighted, but the features have no weights")
        keys, offsets = features.values(), features.offsets()
        weights = features.weights() if self._is_weighted else None
        if features.keys() == self._input_names:
            return Bags(self._features, host_copy(keys), host_copy(offsets), weights, keys.device)

        positions = {name: position for position, name in enumerate(features.keys())}
        if missing := [name for name in self._input_names if name not in positions]:
            raise self._refusal(f"features lacks {missing[0]!r}; it has {features.keys()}")
        order = [positions[name] for name in self._input_names]
        all_keys, all_offsets = on_host(keys), on_host(offsets)
        count, samples = len(features.keys()), features.stride()
        ends = all_offsets[np.arange(count + 1) * samples].tolist()
        parts = [slice(ends[position], ends[position + 1]) for position in order]
        lengths = np.diff(all_offsets).reshape(count, samples)[order]
        return Bags(
            self._features,
            np.concatenate([all_keys[part] for part in parts]),
            np.append(0, lengths.cumsum()),
            None if weights is None else torch.cat([weights[part] for part in parts]),
            keys.device,
        )

    def embedding_bag_configs(self) -> list["EmbeddingBagConfig"]:
        return self._configs

    def is_weighted(self) -> bool:
        return self._is_weighted

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    def extra_repr(self) -> str:
        return f"tables={[table.name for table in self._tables.values()]}"
