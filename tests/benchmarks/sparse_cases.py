"""The reductions and the sparse ops of `./run bench ops`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .op_case import REAL, WIDTH, Input, Node, OpCase, constant, normal, positive, torch_op

Peer = Callable[[Any], Callable[..., Any]]

_SEGMENTS = 100
_MAX_LENGTH = 12
_STEP = {"lr": 0.1}


def _reduction(
    kind: str, in_torch: Callable[..., Any], axis: int | None, x: Input, variant: str = ""
) -> OpCase:
    axes = [0, 1] if axis is None else [axis]
    return OpCase(
        f"reduce_{kind}",
        {"x": x, "axes": constant(axes, "int64")},
        lambda torch: lambda x, _: in_torch(torch, x, axes),
        Node("Reduce" + kind.title().replace("_", ""), {"keepdims": 0}),
        attributes={"keepdims": False},
        variant=variant or {None: "all", 0: "columns", 1: "rows"}[axis],
        tolerance=1e-2,  # some peers keep one running float32 sum of millions of values
    )


def _near_one(random: np.random.Generator, rows: int) -> np.ndarray:
    return np.exp(REAL(random, rows) / 4096)


_TORCH_REDUCTIONS = {
    "sum": lambda torch, x, axes: x.sum(axes),
    "mean": lambda torch, x, axes: x.mean(axes),
    "prod": lambda torch, x, axes: x.prod(*axes) if len(axes) == 1 else x.prod(),
    "max": lambda torch, x, axes: x.amax(axes),
    "min": lambda torch, x, axes: x.amin(axes),
    "l1": lambda torch, x, axes: torch.linalg.vector_norm(x, 1, axes),
    "l2": lambda torch, x, axes: torch.linalg.vector_norm(x, 2, axes),
    "sum_square": lambda torch, x, axes: x.square().sum(axes),
    "log_sum": lambda torch, x, axes: x.sum(axes).log_(),
    "log_sum_exp": lambda torch, x, axes: x.logsumexp(axes),
}


def _top_k(x: Input, k: int, variant: str) -> OpCase:
    node = Node("TopK", constants={"k": np.array([k])})
    return OpCase(
        "top_k", {"x": x}, torch_op("topk", k=k), node, attributes={"k": k}, variant=variant
    )


def _flat(random: np.random.Generator, rows: int) -> np.ndarray:
    return REAL(random, rows).ravel()


REDUCTIONS = [
    *(
        _reduction(kind, in_torch, axis, _near_one if kind == "prod" else positive)
        for kind, in_torch in _TORCH_REDUCTIONS.items()
        for axis in (1, 0, None)
    ),
    _reduction("sum", _TORCH_REDUCTIONS["sum"], 1, normal(1000, WIDTH), "1,000 rows"),
    _reduction(
        "sum",
        _TORCH_REDUCTIONS["sum"],
        0,
        lambda random, rows: REAL(random, rows).reshape(-1, rows),
        "of 64 long rows",
    ),
    _top_k(_flat, 10, "10 of one list"),
    _top_k(_flat, 1000, "1,000 of one list"),
    _top_k(lambda random, rows: REAL(random, rows).reshape(-1, 1024), 10, "10 of each 1,024"),
    _top_k(REAL, 4, "4 of each row"),
]


def _offsets(per_row: int, mean_length: int) -> Input:
    """Random boundaries in a list that has `per_row` entries for each row."""

    def make(_: np.random.Generator, rows: int) -> np.ndarray:
        total = rows * per_row
        # Its own generator gives each input that uses it the same cuts.
        cuts = np.random.default_rng(1).integers(0, total, total // mean_length - 1)
        return np.sort(np.append(cuts, [0, total]))

    return make


_BAGS = _offsets(1, 8)


def _keys(random: np.random.Generator, rows: int) -> np.ndarray:
    """Names each row of _table twice, so that a dense gradient has no rows to spare."""
    return random.permutation(rows) // 2


def _table(random: np.random.Generator, rows: int) -> np.ndarray:
    return REAL(random, rows // 2)


def _per_bag(*shape: int) -> Input:
    return lambda random, rows: normal(None, *shape)(random, rows // 8)


def _embedding_bag(mode: str, number: int) -> list[OpCase]:
    def forward(torch: Any) -> Callable[..., Any]:
        return lambda *inputs: torch.embedding_bag(*inputs, False, number, False, None, True)[0]

    def backward(torch: Any) -> Callable[..., Any]:
        # What PyTorch's forward pass saves is worked out once. We work it out in every call.
        @functools.lru_cache(maxsize=1)
        def saved(weight: Any, indices: Any, offsets: Any) -> Any:
            _, _, sizes, winners = torch._embedding_bag(
                weight, indices, offsets[:-1], False, number
            )
            return torch.repeat_interleave(offsets.diff()), sizes, winners

        return lambda grad, weight, indices, offsets: torch.ops.aten._embedding_bag_dense_backward(
            grad, indices, *saved(weight, indices, offsets), len(weight), False, number, None
        )

    inputs = {"weight": _table, "indices": _keys, "offsets": _BAGS}
    shared: dict[str, Any] = {
        "attributes": {"mode": mode, "include_last_offset": True},
        "variant": mode,
    }
    return [
        OpCase(
            "embedding_bag",
            inputs,
            forward,
            **shared,
        ),
        OpCase(
            "embedding_bag_backward",
            {"grad": _per_bag(WIDTH), **inputs},
            backward,
            output=1,
            **shared,
        ),
    ]


def _segment_reduce(reduce: str, fill: float) -> OpCase:
    return OpCase(
        "segment_reduce",
        {"data": REAL, "offsets": _BAGS},
        lambda torch: lambda data, offsets: torch.segment_reduce(data, reduce, offsets=offsets),
        attributes={"reduce": reduce, "fill": fill},
        variant=reduce,
        target=2,
    )


def _segment_sum_csr(mean_length: int) -> OpCase:
    return OpCase(
        "segment_sum_csr",
        {
            "csr_seg": lambda random, rows: _offsets(WIDTH, mean_length)(random, rows).astype(
                "int32"
            ),
            "values": _flat,
        },
        fbgemm=lambda torch: functools.partial(torch.ops.fbgemm.segment_sum_csr, 1),
        attributes={"batch_size": 1},
        variant=f"of {mean_length}",
        tolerance=1e-3,
        target=2,
    )


def _ids(dtype: str, bound: int | None = None) -> Input:
    """By default about half as many distinct ones as there are values."""
    return lambda random, rows: random.integers(0, bound or rows * WIDTH // 2, rows * WIDTH, dtype)


def _cumsum(x: Input, variant: str) -> OpCase:
    return OpCase(
        "cumsum",
        {"x": x},
        lambda torch: lambda x: torch.cumsum(x, 0, dtype=x.dtype),
        fbgemm=lambda torch: torch.ops.fbgemm.asynchronous_inclusive_cumsum,
        variant=variant,
    )


def _quantization(bits: int, in_torch: str, in_fbgemm: tuple[str, str]) -> list[OpCase]:
    def packed(random: np.random.Generator, rows: int) -> np.ndarray:
        codes = random.integers(0, 256, (rows, WIDTH * bits // 8), np.uint8)
        scales = random.random((rows, 2)).astype(np.float32 if bits == 8 else np.float16)
        return np.hstack([codes, scales.view(np.uint8)])

    def case(op: str, x: Input, step: str, name: str) -> OpCase:
        more = {} if bits == 8 else {"bit_rate": bits}
        return OpCase(
            op,
            {"x": x},
            lambda torch: getattr(torch.ops.quantized, f"embedding_bag_{in_torch}_{step}"),
            fbgemm=lambda torch: functools.partial(getattr(torch.ops.fbgemm, name), **more),
            attributes={"bits": bits},
            variant=f"{bits} bits",
        )

    return [
        case("quantize_rowwise", REAL, "prepack", in_fbgemm[0]),
        case("dequantize_rowwise", packed, "unpack", in_fbgemm[1]),
    ]


def _sparse_apply(
    name: str, slots: dict[str, Input], attributes: dict[str, Any], **peers: Any
) -> OpCase:
    """Steps a quarter of the rows. Like ours, a peer leaves its inputs as they were."""
    inputs = {
        "var": REAL,
        **slots,
        "grad": lambda random, rows: REAL(random, rows // 4),
        "indices": lambda random, rows: random.permutation(rows)[: rows // 4],
    }
    return OpCase(f"sparse_apply_{name}", inputs, attributes=_STEP | attributes, **peers)


def _in_tensorflow(step: Callable[..., Any]) -> Peer:
    """TensorFlow steps variables, which copy an assigned tensor when they first change it."""

    def find(tf: Any) -> Callable[..., Any]:
        @functools.cache
        def variable(position: int, shape: Any) -> Any:
            return tf.Variable(tf.zeros(shape)).handle

        def call(*inputs: Any) -> Any:
            handles = [variable(i, x.shape) for i, x in enumerate(inputs[:-2])]
            for handle, value in zip(handles, inputs, strict=False):
                tf.raw_ops.AssignVariableOp(resource=handle, value=value)
            slots = dict(zip(("var", "accum", "linear"), handles, strict=False))
            step(tf.raw_ops, **slots, grad=inputs[-2], indices=inputs[-1], **_STEP)
            return [tf.raw_ops.ReadVariableOp(resource=h, dtype=tf.float32) for h in handles]

        return call

    return find


def _stepped(var: Any, indices: Any, step: Any) -> Any:
    return var.index_add(0, indices, step, alpha=-_STEP["lr"])


def _torch_momentum(var: Any, accum: Any, grad: Any, indices: Any) -> Any:
    velocity = accum.index_select(0, indices).mul_(0.9).sub_(grad, alpha=_STEP["lr"])
    return var.index_add(0, indices, velocity), accum.index_copy(0, indices, velocity)


def _torch_adagrad(var: Any, accum: Any, grad: Any, indices: Any) -> Any:
    squares = grad.square() if accum.dim() == 2 else grad.square().mean(1)
    accum = accum.index_add(0, indices, squares)
    roots = accum.index_select(0, indices).sqrt_().view(len(grad), -1)
    return _stepped(var, indices, grad / roots), accum


def _torch_adam(var: Any, m: Any, v: Any, grad: Any, indices: Any) -> Any:
    first = m.index_select(0, indices).lerp_(grad, 0.1)
    second = v.index_select(0, indices).lerp_(grad.square(), 0.001)
    step = (first / second.sqrt()).mul_(0.001**0.5 / 0.1)
    return (
        _stepped(var, indices, step),
        m.index_copy(0, indices, first),
        v.index_copy(0, indices, second),
    )


SPARSE = [
    *_embedding_bag("sum", 0),
    *_embedding_bag("mean", 1),
    *_embedding_bag("max", 2),
    _segment_sum_csr(8),
    _segment_sum_csr(256),
    _segment_reduce("sum", 0.0),
    _segment_reduce("max", -np.inf),
    OpCase(
        "unsorted_segment_sum",
        {"data": REAL, "segment_ids": lambda random, rows: random.integers(0, _SEGMENTS, rows)},
        lambda torch: lambda data, ids: torch.zeros(_SEGMENTS, WIDTH).index_add_(0, ids, data),
        tensorflow=lambda tf: (
            lambda data, ids: tf.raw_ops.UnsortedSegmentSum(
                data=data, segment_ids=ids, num_segments=_SEGMENTS
            )
        ),
        attributes={"num_segments": _SEGMENTS},
        tolerance=1e-3,
    ),
    OpCase(
        "unique",
        {"x": _ids("int64")},
        tensorflow=lambda tf: lambda x: tf.raw_ops.UniqueWithCounts(x=x, out_idx=tf.int64),
    ),
    _cumsum(_ids("int32", 9), "int32"),
    _cumsum(_ids("int64", 9), "int64"),
    _cumsum(lambda random, rows: _ids("int32", 3)(random, rows).astype("float32"), "float32"),
    OpCase(
        "permute_2d_sparse_data",
        {
            "permute": lambda random, rows: random.permutation(16).astype("int32"),
            "lengths": lambda random, rows: (
                np.diff(_offsets(WIDTH, 8)(random, rows)).astype("int32").reshape(16, -1)
            ),
            "values": _ids("int32"),
        },
        fbgemm=lambda torch: lambda *inputs: torch.ops.fbgemm.permute_2D_sparse_data(*inputs)[1],
        output=1,
    ),
    OpCase(
        "jagged_to_padded_dense",
        {"values": REAL, "offsets": _BAGS},
        fbgemm=lambda torch: (
            lambda values, offsets: torch.ops.fbgemm.jagged_to_padded_dense(
                values, [offsets], [_MAX_LENGTH]
            )
        ),
        attributes={"max_lengths": _MAX_LENGTH},
    ),
    OpCase(
        "dense_to_jagged",
        {"dense": _per_bag(_MAX_LENGTH, WIDTH), "x_offsets": _BAGS},
        fbgemm=lambda torch: (
            lambda dense, offsets: torch.ops.fbgemm.dense_to_jagged(dense, [offsets])
        ),
    ),
    *_quantization(
        8, "byte", ("FloatToFused8BitRowwiseQuantized", "Fused8BitRowwiseQuantizedToFloat")
    ),
    *_quantization(
        4,
        "4bit",
        ("FloatToFusedNBitRowwiseQuantizedSBHalf", "FusedNBitRowwiseQuantizedSBHalfToFloat"),
    ),
    _sparse_apply(
        "sgd", {}, {}, pytorch=lambda torch: lambda var, grad, indices: _stepped(var, indices, grad)
    ),
    _sparse_apply(
        "keras_momentum",
        {"accum": REAL},
        {"momentum": 0.9},
        pytorch=lambda torch: _torch_momentum,
        tensorflow=_in_tensorflow(
            lambda ops, **a: ops.ResourceSparseApplyKerasMomentum(**a, momentum=0.9)
        ),
    ),
    _sparse_apply(
        "adagrad",
        {"accum": positive},
        {},
        pytorch=lambda torch: _torch_adagrad,
        tensorflow=_in_tensorflow(lambda ops, **a: ops.ResourceSparseApplyAdagrad(**a)),
    ),
    _sparse_apply(
        "rowwise_adagrad",
        {"accum": lambda random, rows: random.random(rows, np.float32)},
        {},
        pytorch=lambda torch: _torch_adagrad,
    ),
    _sparse_apply(
        "adam", {"m": REAL, "v": positive}, {"step": 1}, pytorch=lambda torch: _torch_adam
    ),
    _sparse_apply(
        "ftrl",
        {"accum": positive, "linear": REAL},
        {},
        tensorflow=_in_tensorflow(
            lambda ops, **a: ops.ResourceSparseApplyFtrl(**a, l1=0.0, l2=0.0, lr_power=-0.5)
        ),
    ),
]
