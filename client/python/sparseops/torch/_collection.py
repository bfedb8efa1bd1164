"""The stand-ins for TorchRec's collections. TorchRec is imported only when one is called."""

# mypy: allow-untyped-decorators

import functools
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
import torch

from sparseops._client import Client
from sparseops._convert import on_host
from sparseops._initializers import Initializer, Uniform
from sparseops._optimizers import Optimizer
from sparseops._tables import TableInfo
from sparseops._types import Array
from sparseops.torch._attach import TableSettings, open_table, seed_for
from sparseops.torch._batch import Batch, Feature, host_copy
from sparseops.torch._keys import read_keys
from sparseops.torch._lookup import Bags, LookupModule

if TYPE_CHECKING:
    from torchrec import (
        EmbeddingBagConfig,
        EmbeddingConfig,
        JaggedTensor,
        KeyedJaggedTensor,
        KeyedTensor,
    )

Config: TypeAlias = "EmbeddingBagConfig | EmbeddingConfig"
# A dict maps the name of a feature to a list of keys for each sample. The keys may be strings.
Features: TypeAlias = "KeyedJaggedTensor | dict[str, Any]"

_DTYPES = {"FP32": "float32", "FP16": "float16", "BF16": "bfloat16"}


class Collection(LookupModule):
    """What the stand-ins for TorchRec's two collections share. A call is one lookup."""

    _CHILDREN: ClassVar[str]  # the attribute of TorchRec's module that has a child for each table

    @classmethod
    def _pooling(cls, config: Config) -> str | None:
        """How the collection pools the table's rows, if it does."""
        return None

    @classmethod
    def _check_configs(cls, configs: Sequence[Config]) -> None:
        if not configs:
            raise cls._error("there are no tables")
        name, count = Counter(config.name for config in configs).most_common(1)[0]
        if count > 1:
            raise cls._error(f"{count} tables are named {name!r}")

    @classmethod
    def _table_settings(
        cls, config: Config, table: str, optimizer: Optimizer | None, init: Initializer | None
    ) -> TableSettings:
        pooling = cls._pooling(config)
        if config.data_type.name not in _DTYPES:
            dtype = f"{config.data_type.name}, but must be one of {', '.join(_DTYPES)}"
            raise cls._error(f"the data_type of {config.name!r} is {dtype}")
        if config.virtual_table_eviction_policy is not None:
            raise cls._error(
                f"{config.name!r} has an eviction policy; use Client.alter_table", "UNIMPLEMENTED"
            )
        if init is None:
            fill: Any = config.init_fn
            if not (
                isinstance(fill, functools.partial)
                and fill.func is torch.nn.init.uniform_
                and fill.keywords.keys() == {"a", "b"}
            ):
                raise cls._error(
                    f"a server cannot run the init_fn of {config.name!r}. Give init=, or build "
                    "TorchRec's module and convert it",
                    "UNIMPLEMENTED",
                )
            init = Uniform(fill.keywords["a"], fill.keywords["b"], seed_for(table))
        rows = None if config.use_virtual_table else config.num_embeddings
        dtype = _DTYPES[config.data_type.name]
        return TableSettings(table, config.embedding_dim, rows, dtype, optimizer, init, pooling)

    def _open(
        self,
        client: Client,
        configs: Sequence[Config],
        device: Any,
        optimizer: Optimizer | None,
        prefix: str,
        init: Initializer | None,
    ) -> None:
        """Initialises the module, and creates those of its tables that do not exist."""
        self._check_configs(configs)
        needs = [self._table_settings(c, prefix + c.name, optimizer, init) for c in configs]
        caller = type(self).__name__
        tables = [open_table(caller, client, own, init_is_given=init is not None) for own in needs]
        self._serve(client, configs, tables, device)
        self.requires_grad_(optimizer is not None)

    def _serve(
        self, client: Client, configs: Sequence[Config], tables: Sequence[TableInfo], device: Any
    ) -> None:
        """Initialises the module for tables that exist."""
        pairs = list(zip(configs, tables, strict=True))
        self._attach(client, {f"{self._CHILDREN}.{c.name}.": table for c, table in pairs}, device)
        self._configs = list(configs)
        for config in configs:  # TorchRec does this too, and its models rely on it.
            config.feature_names = config.feature_names or [config.name]
        uses = [(name, config, table) for config, table in pairs for name in config.feature_names]
        self._features = [Feature(t.name, t.dim, self._pooling(c) or "none") for _, c, t in uses]
        self._inputs = [(name, table) for name, _, table in uses]
        self._input_names = [name for name, _, _ in uses]
        counts = Counter(self._input_names)
        self._output_names = [n if counts[n] == 1 else f"{n}@{c.name}" for n, c, _ in uses]

    @torch.compiler.disable
    def _jagged(self, features: Features) -> "KeyedJaggedTensor":
        """Checks that the input has every feature, and makes a KeyedJaggedTensor of a dict."""
        from torchrec import KeyedJaggedTensor

        if not isinstance(features, KeyedJaggedTensor | dict):
            kind = type(features).__name__
            raise self._error(f"features is a {kind}, not a KeyedJaggedTensor or a dict")
        given = list(features.keys())
        if given != self._input_names and (missing := set(self._input_names).difference(given)):
            raise self._error(f"features lacks {min(missing)!r}; it has {given}")
        if isinstance(features, KeyedJaggedTensor):
            return features
        bags = {name: self._read_bags(name, features[name], table) for name, table in self._inputs}
        keys, lengths = zip(*bags.values(), strict=True)
        if len(set(map(len, lengths))) > 1:
            raise self._error("all features must have one batch size", "UNIMPLEMENTED")
        return KeyedJaggedTensor(
            list(bags),
            torch.from_numpy(np.concatenate(keys)),
            lengths=torch.from_numpy(np.concatenate(lengths)),
        )

    def _read_bags(self, name: str, input: Any, table: TableInfo) -> tuple[Array, Array]:
        """The keys and lengths of a dict's entry. In a 1-D one each key is a sample."""
        name = f"features[{name!r}]"
        keys, offsets, _ = read_keys(type(self).__name__, name, input, table)
        if offsets is not None:
            return keys, np.diff(offsets)
        if keys.ndim not in (1, 2):
            raise self._error(f"{name} has shape {list(keys.shape)}, but must be 1-D or 2-D")
        return keys.ravel(), np.full(len(keys), keys.shape[1] if keys.ndim == 2 else 1)

    def prefetch(self, features: Features) -> None:
        """Starts the lookup for a later call with equal features, which may miss one update."""
        self._prefetch(self._jagged(features))

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    def extra_repr(self) -> str:
        return f"tables={[table.name for table in self._tables.values()]}"


class EmbeddingBagCollection(Collection):
    """Stands in for TorchRec's `EmbeddingBagCollection`.

    Creates a table named `prefix` + its name for each config, unless it exists. With
    `use_virtual_table` any int64 or string is a key. With `optimizer=None` the rows are frozen.
    """

    _CHILDREN = "embedding_bags"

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
        self._open(client, tables, device, optimizer, prefix, init)
        self._is_weighted = is_weighted

    @classmethod
    def _from_local(cls, local: Any, client: Client, tables: Sequence[TableInfo]) -> Self:
        """The stand-in for a local collection whose weights are now in `tables`."""
        module = cls.__new__(cls)
        module._serve(client, local.embedding_bag_configs(), tables, None)
        module._is_weighted = local.is_weighted()
        return module

    @classmethod
    def _pooling(cls, config: Config) -> str:
        if config.pooling.name not in ("SUM", "MEAN"):
            pooling = f"{config.pooling.name}, but must be SUM or MEAN"
            raise cls._error(f"the pooling of {config.name!r} is {pooling}")
        return str(config.pooling.name.lower())

    def forward(self, features: Features) -> "KeyedTensor":
        """Pools each table's features, side by side in the order of the configs."""
        from torchrec import KeyedTensor

        dims = [feature.dim for feature in self._features]
        return KeyedTensor(self._output_names, dims, self._pool(self._jagged(features)))

    def _bags(self, *inputs: Any) -> Bags:
        (features,) = inputs
        if features.variable_stride_per_key() or features.inverse_indices_or_none() is not None:
            raise self._error("all features must have one batch size", "UNIMPLEMENTED")
        if self._is_weighted and features.weights_or_none() is None:
            raise self._error("it is weighted, but the features have no weights")
        keys, offsets = features.values(), features.offsets()
        weights = features.weights() if self._is_weighted else None
        if features.keys() == self._input_names:
            return Bags(self._features, host_copy(keys), host_copy(offsets), weights, keys.device)

        positions = {name: position for position, name in enumerate(features.keys())}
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


class EmbeddingCollection(Collection):
    """Stands in for TorchRec's `EmbeddingCollection`.

    It finds or creates its tables as `EmbeddingBagCollection` does.
    """

    _CHILDREN = "embeddings"

    def __init__(
        self,
        tables: Sequence["EmbeddingConfig"],
        device: Any = None,
        need_indices: bool = False,
        *,
        client: Client,
        optimizer: Optimizer | None,
        prefix: str = "",
        init: Initializer | None = None,
    ) -> None:
        self._open(client, tables, device, optimizer, prefix, init)
        self._need_indices = need_indices

    @classmethod
    def _from_local(cls, local: Any, client: Client, tables: Sequence[TableInfo]) -> Self:
        """The stand-in for a local collection whose weights are now in `tables`."""
        module = cls.__new__(cls)
        module._serve(client, local.embedding_configs(), tables, None)
        module._need_indices = local.need_indices()
        return module

    @classmethod
    def _check_configs(cls, configs: Sequence[Config]) -> None:
        super()._check_configs(configs)
        if len(dims := sorted({config.embedding_dim for config in configs})) > 1:
            raise cls._error(f"all tables must have one embedding_dim, but they have {dims}")

    @torch.compiler.disable
    def forward(self, features: Features) -> dict[str, "JaggedTensor"]:
        """A row for each key of each feature."""
        from torchrec import JaggedTensor

        features = self._jagged(features)
        inputs = self._in_order(features)
        rows = self._pool(features).split([len(input.values()) for input in inputs])
        return {
            name: JaggedTensor(own, input.values() if self._need_indices else None, input.lengths())
            for name, own, input in zip(self._output_names, rows, inputs, strict=True)
        }

    def _in_order(self, features: "KeyedJaggedTensor") -> list["JaggedTensor"]:
        by_name = features.to_dict()
        return [by_name[name] for name in self._input_names]

    def _bags(self, *inputs: Any) -> Bags:
        """Nothing is pooled, so one bag holds all the keys of a feature."""
        (features,) = inputs
        keys = [on_host(input.values()) for input in self._in_order(features)]
        offsets = np.cumsum([0, *map(len, keys)])
        return Bags(self._features, np.concatenate(keys), offsets, None, features.device())

    def _pool_here(self, bags: Bags, batch: Batch, rows: list[Array]) -> torch.Tensor:
        """Joins the rows of all features, since this collection pools nothing."""
        parts = zip(batch.features, batch.spans(), rows, strict=True)
        return torch.cat(
            [
                self._track(batch.one_bag_each(f, batch.keys[span]), own)
                for f, (span, _), own in parts
            ]
        )

    def embedding_configs(self) -> list["EmbeddingConfig"]:
        return self._configs

    def embedding_dim(self) -> int:
        return self._features[0].dim

    def embedding_names_by_table(self) -> list[list[str]]:
        names = iter(self._output_names)
        return [[next(names) for _ in config.feature_names] for config in self._configs]

    def need_indices(self) -> bool:
        return self._need_indices
