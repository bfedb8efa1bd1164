# Generated from the op registry by client/python/tools/generate_ops.py. Do not edit.
# fmt: off
"""The server's stateless ops, as typed methods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


class Ops(ABC, Generic[In, Out]):
    """On a client's arrays, or on a program's values.

    Inputs keep their dtype. `device` is "auto", "cpu", "cuda" or "cuda:N".
    """

    @abstractmethod
    def _call(
        self,
        op: str,
        inputs: dict[str, Any],
        attributes: dict[str, Any],
        outputs: Sequence[str],
        device: str | None,
    ) -> Any: ...

    def abs(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The absolute value of x.

        The lowest integer wraps to itself.

        x: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "abs",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def add(
        self,
        a: In,
        b: In,
        *,
        alpha: float = 1,
        device: str | None = None,
    ) -> Out:
        """a + alpha * b.

        Integers wrap, and need an integer alpha. On bool it is logical or. Unlike PyTorch,
        mixed dtypes are refused.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "add",
            {"a": a, "b": b},
            {"alpha": alpha},
            ["y"],
            device,
        )
        return result

    def cast(
        self,
        x: In,
        *,
        to: str,
        device: str | None = None,
    ) -> Out:
        """x as another dtype.

        An integer wraps to a narrower one. A float is truncated to an integer; where ONNX
        leaves the result open, it saturates, and NaN gives 0. Everything but zero is true. The
        16-bit floats are rounded to nearest from float32, as in PyTorch.

        x: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        to: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "cast",
            {"x": x},
            {"to": to},
            ["y"],
            device,
        )
        return result

    def ceil(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """x rounded up.

        x: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "ceil",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def complex_mul(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The complex product of a and b.

        The last dim is (real, imaginary), and the others broadcast.

        a: float16, bfloat16, float32, float64
        b: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "complex_mul",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def complex_mul_conj(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The complex product of a and the conjugate of b.

        The last dim is (real, imaginary), and the others broadcast.

        a: float16, bfloat16, float32, float64
        b: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "complex_mul_conj",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def cos(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The cosine of x, in radians.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "cos",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def cumsum(
        self,
        x: In,
        *,
        kind: str = "inclusive",
        device: str | None = None,
    ) -> Out:
        """Running sums, as FBGEMM's asynchronous cumsum ops give them.

        `inclusive` and `exclusive` read `x` flat and keep its shape. `complete` takes a vector,
        or each row of a matrix, and gives one more entry, starting at 0. Integer sums wrap.
        Unlike in FBGEMM, floats are summed in float64.

        x: int32, int64, float16, bfloat16, float32, float64
        kind: inclusive, exclusive, complete
        Returns y.
        """
        result: Out = self._call(
            "cumsum",
            {"x": x},
            {"kind": kind},
            ["y"],
            device,
        )
        return result

    def dense_to_jagged(
        self,
        dense: In,
        x_offsets: In | None = None,
        offsets: In | None = None,
        *,
        total_L: int | None = None,
        device: str | None = None,
    ) -> Out:
        """Keeps the first `x_offsets[b + 1] - x_offsets[b]` rows of each `dense[b]`.

        `offsets` is another name for `x_offsets`. There is one jagged level, so it is one array
        where FBGEMM takes a list, and it is not returned. The result has `total_L` rows, by
        default the last offset; those that `dense` does not fill are zero.

        dense: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        x_offsets: int32, int64
        offsets: int32, int64
        Returns values.
        """
        result: Out = self._call(
            "dense_to_jagged",
            {"dense": dense, "x_offsets": x_offsets, "offsets": offsets},
            {"total_L": total_L},
            ["values"],
            device,
        )
        return result

    def dequantize_rowwise(
        self,
        x: In,
        *,
        bits: int = 8,
        device: str | None = None,
    ) -> Out:
        """Unpacks the rows of `quantize_rowwise` to float32.

        x: uint8
        Returns y.
        """
        result: Out = self._call(
            "dequantize_rowwise",
            {"x": x},
            {"bits": bits},
            ["y"],
            device,
        )
        return result

    def div(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """a / b.

        Integers truncate toward zero, as in ONNX. An integer divisor of 0 is an error, and the
        lowest integer divided by -1 wraps to itself.

        a: uint8, int32, int64, float16, bfloat16, float32, float64
        b: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "div",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def embedding_bag(
        self,
        weight: In,
        indices: In,
        offsets: In | None = None,
        per_sample_weights: In | None = None,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: str | None = None,
    ) -> Out:
        """Pools bags of rows of `weight`, as PyTorch's op does.

        An empty bag gives zeros. Unlike in PyTorch, `max` gives NaN wherever in the bag one
        stands, and offsets must start at 0, never decrease, and cover all indices.

        weight: float16, bfloat16, float32, float64
        indices: int32, int64
        offsets: int32, int64
        per_sample_weights: float16, bfloat16, float32, float64
        mode: sum, mean, max
        Returns output.
        """
        result: Out = self._call(
            "embedding_bag",
            {"weight": weight, "indices": indices, "offsets": offsets,
             "per_sample_weights": per_sample_weights},
            {"mode": mode, "include_last_offset": include_last_offset,
             "padding_idx": padding_idx},
            ["output"],
            device,
        )
        return result

    def embedding_bag_backward(
        self,
        grad: In,
        weight: In,
        indices: In,
        offsets: In | None = None,
        per_sample_weights: In | None = None,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        scale_grad_by_freq: bool = False,
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """The gradients of `embedding_bag`, for the rows of `weight` that `indices` names.

        `rows` ascends and leaves out the padding. `grad_per_sample_weights` is returned only
        with `per_sample_weights`. With `max`, the first of equal values takes the whole
        gradient, and a NaN counts as the largest. `scale_grad_by_freq` divides by each row's
        own count in the call, as PyTorch does on CUDA.

        grad: float16, bfloat16, float32, float64
        weight: float16, bfloat16, float32, float64
        indices: int32, int64
        offsets: int32, int64
        per_sample_weights: float16, bfloat16, float32, float64
        mode: sum, mean, max
        Returns rows, grad_rows, grad_per_sample_weights.
        """
        result: tuple[Out, ...] = self._call(
            "embedding_bag_backward",
            {"grad": grad, "weight": weight, "indices": indices, "offsets": offsets,
             "per_sample_weights": per_sample_weights},
            {"mode": mode, "include_last_offset": include_last_offset, "padding_idx": padding_idx,
             "scale_grad_by_freq": scale_grad_by_freq},
            ["rows", "grad_rows", "grad_per_sample_weights"],
            device,
        )
        return result

    def equal(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether a == b.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "equal",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def erf(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The error function of x.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "erf",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def exp(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """e to the power x.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "exp",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def fast_gelu(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The tanh approximation of gelu.

        At a huge or infinite x it gives the limit, where PyTorch can give NaN.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "fast_gelu",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def fast_gelu_grad(
        self,
        dy: In,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The gradient of fast_gelu, given its input.

        At a huge or infinite x it gives the limit, where PyTorch can give NaN.

        dy: float16, bfloat16, float32, float64
        x: float16, bfloat16, float32, float64
        Returns dx.
        """
        result: Out = self._call(
            "fast_gelu_grad",
            {"dy": dy, "x": x},
            {},
            ["dx"],
            device,
        )
        return result

    def floor(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """x rounded down.

        x: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "floor",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def gelu(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """x times the standard normal CDF of x.

        At a huge or infinite x it gives the limit, where PyTorch can give NaN.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "gelu",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def gelu_grad(
        self,
        dy: In,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The gradient of gelu, given its input.

        At a huge or infinite x it gives the limit, where PyTorch can give NaN.

        dy: float16, bfloat16, float32, float64
        x: float16, bfloat16, float32, float64
        Returns dx.
        """
        result: Out = self._call(
            "gelu_grad",
            {"dy": dy, "x": x},
            {},
            ["dx"],
            device,
        )
        return result

    def greater(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether a > b.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "greater",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def greater_or_equal(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether a >= b.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "greater_or_equal",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def jagged_to_padded_dense(
        self,
        values: In,
        offsets: In,
        *,
        max_lengths: int,
        padding_value: float = 0,
        device: str | None = None,
    ) -> Out:
        """Cuts or pads each run of rows of `values` to `max_lengths` rows.

        There is one jagged level, so `offsets` is one array and `max_lengths` one number where
        FBGEMM takes lists. `padding_value` is converted as by `cast`.

        values: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        offsets: int32, int64
        Returns dense.
        """
        result: Out = self._call(
            "jagged_to_padded_dense",
            {"values": values, "offsets": offsets},
            {"max_lengths": max_lengths, "padding_value": padding_value},
            ["dense"],
            device,
        )
        return result

    def leaky_relu(
        self,
        x: In,
        *,
        alpha: float = 0.01,
        device: str | None = None,
    ) -> Out:
        """alpha * x where x is negative, and x elsewhere.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "leaky_relu",
            {"x": x},
            {"alpha": alpha},
            ["y"],
            device,
        )
        return result

    def leaky_relu_grad(
        self,
        dy: In,
        y: In,
        *,
        alpha: float = 0.01,
        device: str | None = None,
    ) -> Out:
        """The gradient of leaky_relu, given its output.

        A negative alpha is refused, since y no longer tells the sign of x.

        dy: float16, bfloat16, float32, float64
        y: float16, bfloat16, float32, float64
        Returns dx.
        """
        result: Out = self._call(
            "leaky_relu_grad",
            {"dy": dy, "y": y},
            {"alpha": alpha},
            ["dx"],
            device,
        )
        return result

    def less(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether a < b.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "less",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def less_or_equal(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether a <= b.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "less_or_equal",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def log(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The natural logarithm of x.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "log",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def logical_and(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether both a and b are true.

        a: bool
        b: bool
        Returns y.
        """
        result: Out = self._call(
            "logical_and",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def logical_not(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether x is false.

        x: bool
        Returns y.
        """
        result: Out = self._call(
            "logical_not",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def logical_or(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether a or b is true.

        a: bool
        b: bool
        Returns y.
        """
        result: Out = self._call(
            "logical_or",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def logical_xor(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """Whether exactly one of a and b is true.

        a: bool
        b: bool
        Returns y.
        """
        result: Out = self._call(
            "logical_xor",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def max(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The larger of a and b.

        NaN if either is NaN.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "max",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def min(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The smaller of a and b.

        NaN if either is NaN.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "min",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def mod(
        self,
        a: In,
        b: In,
        *,
        fmod: bool | None = None,
        device: str | None = None,
    ) -> Out:
        """The remainder of a / b, as ONNX's Mod gives it.

        With `fmod` the result has the sign of a, as in C, and otherwise that of b. Floats have
        only the first form, so for them it is the default. An integer divisor of 0 is an error,
        and the lowest integer modulo -1 is 0. Floats are exact even where a / b overflows and
        PyTorch gives NaN.

        a: uint8, int32, int64, float16, bfloat16, float32, float64
        b: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "mod",
            {"a": a, "b": b},
            {"fmod": fmod},
            ["y"],
            device,
        )
        return result

    def mul(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """a * b.

        Integers wrap. On bool it is logical and.

        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "mul",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def neg(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The negative of x.

        Integers wrap.

        x: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "neg",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def permute_2d_sparse_data(
        self,
        permute: In,
        lengths: In,
        values: In,
        weights: In | None = None,
        *,
        permuted_lengths_sum: int | None = None,
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """Reorders, repeats or drops the features of a batch whose `lengths` is [features,
        samples].

        `permuted_weights` is returned only with `weights`. Unlike in FBGEMM, `permute`,
        `lengths` and `permuted_lengths_sum` are checked.

        permute: int32, int64
        lengths: int32, int64
        values: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        weights: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns permuted_lengths, permuted_values, permuted_weights.
        """
        result: tuple[Out, ...] = self._call(
            "permute_2d_sparse_data",
            {"permute": permute, "lengths": lengths, "values": values, "weights": weights},
            {"permuted_lengths_sum": permuted_lengths_sum},
            ["permuted_lengths", "permuted_values", "permuted_weights"],
            device,
        )
        return result

    def pow(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """a to the power b.

        b may have another dtype; the result has a's. Integer powers are exact and wrap. A
        negative integer exponent gives 0, unless a is 1 or -1, as in PyTorch. An integer to a
        float power is computed in float64 and converted as by cast.

        a: uint8, int32, int64, float16, bfloat16, float32, float64
        b: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "pow",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def prelu(
        self,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """a * b where a is negative, and a elsewhere.

        b broadcasts to the shape of a, as in ONNX.

        a: int32, int64, float16, bfloat16, float32, float64
        b: int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "prelu",
            {"a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result

    def quantize_rowwise(
        self,
        x: In,
        *,
        bits: int = 8,
        device: str | None = None,
    ) -> Out:
        """Packs each row, along the last axis, into 8-bit or 4-bit codes, a scale and a bias.

        The bytes are those of PyTorch's `embedding_bag_byte_prepack` and
        `embedding_bag_4bit_prepack`, except that a bias of zero may differ in sign when a row
        holds both zeros. Four bits need an even width. Unlike in PyTorch, a row with NaN or
        infinity, or whose scale or bias would overflow, is an error.

        x: float16, bfloat16, float32
        Returns y.
        """
        result: Out = self._call(
            "quantize_rowwise",
            {"x": x},
            {"bits": bits},
            ["y"],
            device,
        )
        return result

    def reciprocal(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """1 / x.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "reciprocal",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def reduce_l1(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """Sums absolute values over `axes`.

        Integer sums wrap.

        x: int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_l1",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_l2(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """The root of the sum of squares over `axes`.

        Integers are computed in float64, then converted as by `cast`.

        x: int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_l2",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_log_sum(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """The logarithm of the sum over `axes`.

        Integers are computed in float64, then converted as by `cast`.

        x: int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_log_sum",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_log_sum_exp(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """The logarithm of the sum of exponentials over `axes`.

        Large values do not overflow. Integers are computed in float64, then converted as by
        `cast`; ONNX Runtime truncates each exponential.

        x: int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_log_sum_exp",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_max(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """The largest value over `axes`.

        A NaN wins. No values give minus infinity, or the dtype's lowest value.

        x: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_max",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_mean(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """Averages over `axes`.

        Integers are averaged in float64, then converted as by `cast`. No values give NaN.

        x: int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_mean",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_min(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """The smallest value over `axes`.

        A NaN wins. No values give infinity, or the dtype's highest value.

        x: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_min",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_prod(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """Multiplies over `axes`.

        Integer products wrap. No values give 1.

        x: int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_prod",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_sum(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """Sums over `axes`, or over all of them, as ONNX's ReduceSum does.

        In every reduction an axis may be named twice, and 16-bit floats are computed in
        float32. Integer sums wrap. No values give 0.

        x: int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_sum",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def reduce_sum_square(
        self,
        x: In,
        axes: In | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
        device: str | None = None,
    ) -> Out:
        """Sums squares over `axes`.

        Integer sums wrap.

        x: int32, int64, float16, bfloat16, float32, float64
        axes: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reduce_sum_square",
            {"x": x, "axes": axes},
            {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes},
            ["y"],
            device,
        )
        return result

    def relu(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """max(x, 0).

        NaN stays NaN.

        x: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "relu",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def relu_grad(
        self,
        dy: In,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The gradient of relu, given its input.

        0 where x is NaN, as in ONNX Runtime; PyTorch passes dy.

        dy: float16, bfloat16, float32, float64
        x: float16, bfloat16, float32, float64
        Returns dx.
        """
        result: Out = self._call(
            "relu_grad",
            {"dy": dy, "x": x},
            {},
            ["dx"],
            device,
        )
        return result

    def reshape(
        self,
        x: In,
        shape: In,
        *,
        allowzero: bool = False,
        device: str | None = None,
    ) -> Out:
        """The elements of x under another shape.

        As in ONNX, one dim may be -1 and is inferred, and a 0 copies the same dim of x unless
        allowzero is set.

        x: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        shape: int32, int64
        Returns y.
        """
        result: Out = self._call(
            "reshape",
            {"x": x, "shape": shape},
            {"allowzero": allowzero},
            ["y"],
            device,
        )
        return result

    def round(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """x rounded to the nearest integer, ties to even.

        x: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "round",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def segment_reduce(
        self,
        data: In,
        lengths: In | None = None,
        offsets: In | None = None,
        *,
        reduce: str,
        fill: float = 0.0,
        device: str | None = None,
    ) -> Out:
        """Reduces runs of rows of `data`, cut by `lengths` or by `offsets`, which has one more
        entry.

        A NaN wins `max` and `min`. Unlike in PyTorch, an empty segment gives `fill` in every
        mode, and the segments must cover all of `data`.

        data: float16, bfloat16, float32, float64
        lengths: int32, int64
        offsets: int32, int64
        reduce: sum, mean, max, min
        Returns output.
        """
        result: Out = self._call(
            "segment_reduce",
            {"data": data, "lengths": lengths, "offsets": offsets},
            {"reduce": reduce, "fill": fill},
            ["output"],
            device,
        )
        return result

    def segment_sum_csr(
        self,
        csr_seg: In,
        values: In,
        *,
        batch_size: int,
        device: str | None = None,
    ) -> Out:
        """Sums `values[csr_seg[s] * batch_size : csr_seg[s + 1] * batch_size]` for each s.

        `values` is read flat, and integer sums wrap. Unlike in FBGEMM, boundaries are checked
        and 16-bit floats are summed in float32.

        csr_seg: int32, int64
        values: int32, int64, float16, bfloat16, float32, float64
        Returns sums.
        """
        result: Out = self._call(
            "segment_sum_csr",
            {"csr_seg": csr_seg, "values": values},
            {"batch_size": batch_size},
            ["sums"],
            device,
        )
        return result

    def sigmoid(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """1 / (1 + exp(-x)).

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "sigmoid",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def sigmoid_grad(
        self,
        dy: In,
        y: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The gradient of sigmoid, given its output.

        dy: float16, bfloat16, float32, float64
        y: float16, bfloat16, float32, float64
        Returns dx.
        """
        result: Out = self._call(
            "sigmoid_grad",
            {"dy": dy, "y": y},
            {},
            ["dx"],
            device,
        )
        return result

    def sign(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """1, 0 or -1, by the sign of x.

        NaN stays NaN, as in NumPy; PyTorch gives 0.

        x: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "sign",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def sin(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The sine of x, in radians.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "sin",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def sparse_apply_adagrad(
        self,
        var: In,
        accum: In,
        grad: In,
        indices: In,
        *,
        lr: float,
        epsilon: float = 1e-10,
        duplicates: str = "sum",
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """An Adagrad step on the rows `indices`.

        `epsilon` is added outside the root, as in PyTorch and SparseApplyAdagradV2.

        var: float16, bfloat16, float32, float64
        accum: float16, bfloat16, float32, float64
        grad: float16, bfloat16, float32, float64
        indices: int32, int64
        duplicates: sum, in_order
        Returns var, accum.
        """
        result: tuple[Out, ...] = self._call(
            "sparse_apply_adagrad",
            {"var": var, "accum": accum, "grad": grad, "indices": indices},
            {"lr": lr, "epsilon": epsilon, "duplicates": duplicates},
            ["var", "accum"],
            device,
        )
        return result

    def sparse_apply_adam(
        self,
        var: In,
        m: In,
        v: In,
        grad: In,
        indices: In,
        *,
        lr: float,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-08,
        step: int,
        duplicates: str = "sum",
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """PyTorch's SparseAdam step on the rows `indices`.

        `step` counts from 1.

        var: float16, bfloat16, float32, float64
        m: float16, bfloat16, float32, float64
        v: float16, bfloat16, float32, float64
        grad: float16, bfloat16, float32, float64
        indices: int32, int64
        duplicates: sum, in_order
        Returns var, m, v.
        """
        result: tuple[Out, ...] = self._call(
            "sparse_apply_adam",
            {"var": var, "m": m, "v": v, "grad": grad, "indices": indices},
            {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": epsilon, "step": step,
             "duplicates": duplicates},
            ["var", "m", "v"],
            device,
        )
        return result

    def sparse_apply_ftrl(
        self,
        var: In,
        accum: In,
        linear: In,
        grad: In,
        indices: In,
        *,
        lr: float,
        l1: float = 0.0,
        l2: float = 0.0,
        l2_shrinkage: float = 0.0,
        lr_power: float = -0.5,
        beta: float = 0.0,
        multiply_linear_by_lr: bool = False,
        duplicates: str = "sum",
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """TensorFlow's FTRL step on the rows `indices`.

        TensorFlow's raw op is `duplicates="in_order"`. Where that divides by zero (no
        accumulator and no L2), the weight is 0 here.

        var: float16, bfloat16, float32, float64
        accum: float16, bfloat16, float32, float64
        linear: float16, bfloat16, float32, float64
        grad: float16, bfloat16, float32, float64
        indices: int32, int64
        duplicates: sum, in_order
        Returns var, accum, linear.
        """
        result: tuple[Out, ...] = self._call(
            "sparse_apply_ftrl",
            {"var": var, "accum": accum, "linear": linear, "grad": grad, "indices": indices},
            {"lr": lr, "l1": l1, "l2": l2, "l2_shrinkage": l2_shrinkage, "lr_power": lr_power,
             "beta": beta, "multiply_linear_by_lr": multiply_linear_by_lr,
             "duplicates": duplicates},
            ["var", "accum", "linear"],
            device,
        )
        return result

    def sparse_apply_keras_momentum(
        self,
        var: In,
        accum: In,
        grad: In,
        indices: In,
        *,
        lr: float,
        momentum: float,
        use_nesterov: bool = False,
        duplicates: str = "sum",
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """A momentum step, in Keras's form, on the rows `indices`.

        TensorFlow's raw op is `duplicates="in_order"`.

        var: float16, bfloat16, float32, float64
        accum: float16, bfloat16, float32, float64
        grad: float16, bfloat16, float32, float64
        indices: int32, int64
        duplicates: sum, in_order
        Returns var, accum.
        """
        result: tuple[Out, ...] = self._call(
            "sparse_apply_keras_momentum",
            {"var": var, "accum": accum, "grad": grad, "indices": indices},
            {"lr": lr, "momentum": momentum, "use_nesterov": use_nesterov,
             "duplicates": duplicates},
            ["var", "accum"],
            device,
        )
        return result

    def sparse_apply_rowwise_adagrad(
        self,
        var: In,
        accum: In,
        grad: In,
        indices: In,
        *,
        lr: float,
        epsilon: float = 1e-08,
        weight_decay: float = 0.0,
        duplicates: str = "sum",
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """FBGEMM's row-wise Adagrad step on the rows `indices`.

        `accum` has one number a row. `weight_decay` is FBGEMM's L2 mode.

        var: float16, bfloat16, float32, float64
        accum: float16, bfloat16, float32, float64
        grad: float16, bfloat16, float32, float64
        indices: int32, int64
        duplicates: sum, in_order
        Returns var, accum.
        """
        result: tuple[Out, ...] = self._call(
            "sparse_apply_rowwise_adagrad",
            {"var": var, "accum": accum, "grad": grad, "indices": indices},
            {"lr": lr, "epsilon": epsilon, "weight_decay": weight_decay,
             "duplicates": duplicates},
            ["var", "accum"],
            device,
        )
        return result

    def sparse_apply_sgd(
        self,
        var: In,
        grad: In,
        indices: In,
        *,
        lr: float,
        duplicates: str = "sum",
        device: str | None = None,
    ) -> Out:
        """A gradient descent step on the rows `indices`.

        var: float16, bfloat16, float32, float64
        grad: float16, bfloat16, float32, float64
        indices: int32, int64
        duplicates: sum, in_order
        Returns var.
        """
        result: Out = self._call(
            "sparse_apply_sgd",
            {"var": var, "grad": grad, "indices": indices},
            {"lr": lr, "duplicates": duplicates},
            ["var"],
            device,
        )
        return result

    def sqrt(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The square root of x.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "sqrt",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def sub(
        self,
        a: In,
        b: In,
        *,
        alpha: float = 1,
        device: str | None = None,
    ) -> Out:
        """a - alpha * b.

        Integers wrap, and need an integer alpha.

        a: uint8, int32, int64, float16, bfloat16, float32, float64
        b: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "sub",
            {"a": a, "b": b},
            {"alpha": alpha},
            ["y"],
            device,
        )
        return result

    def tanh(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The hyperbolic tangent of x.

        x: float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "tanh",
            {"x": x},
            {},
            ["y"],
            device,
        )
        return result

    def tanh_grad(
        self,
        dy: In,
        y: In,
        *,
        device: str | None = None,
    ) -> Out:
        """The gradient of tanh, given its output.

        dy: float16, bfloat16, float32, float64
        y: float16, bfloat16, float32, float64
        Returns dx.
        """
        result: Out = self._call(
            "tanh_grad",
            {"dy": dy, "y": y},
            {},
            ["dx"],
            device,
        )
        return result

    def top_k(
        self,
        x: In,
        *,
        k: int,
        axis: int = -1,
        largest: bool = True,
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """The `k` largest, or smallest, values along an axis, and their int64 positions.

        The results are always sorted. Of equal values the earlier comes first, as in ONNX, and
        NaN is larger than every number, as in PyTorch.

        x: uint8, int32, int64, float16, bfloat16, float32, float64
        Returns values, indices.
        """
        result: tuple[Out, ...] = self._call(
            "top_k",
            {"x": x},
            {"k": k, "axis": axis, "largest": largest},
            ["values", "indices"],
            device,
        )
        return result

    def unique(
        self,
        x: In,
        *,
        device: str | None = None,
    ) -> tuple[Out, ...]:
        """The distinct values of a vector, in order of first occurrence, with the position of each
        element among them and their counts.

        As in TensorFlow's UniqueWithCounts, the two zeros are one value and every NaN is
        distinct. `inverse` and `counts` are always int64.

        x: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns values, inverse, counts.
        """
        result: tuple[Out, ...] = self._call(
            "unique",
            {"x": x},
            {},
            ["values", "inverse", "counts"],
            device,
        )
        return result

    def unsorted_segment_sum(
        self,
        data: In,
        segment_ids: In,
        *,
        num_segments: int,
        device: str | None = None,
    ) -> Out:
        """Sums the rows of `data` that share a segment id, as TensorFlow's op does.

        Rows with a negative id are dropped, and integer sums wrap. An id of `num_segments` or
        more is an error on every device.

        data: uint8, int32, int64, float16, bfloat16, float32, float64
        segment_ids: int32, int64
        Returns output.
        """
        result: Out = self._call(
            "unsorted_segment_sum",
            {"data": data, "segment_ids": segment_ids},
            {"num_segments": num_segments},
            ["output"],
            device,
        )
        return result

    def where(
        self,
        condition: In,
        a: In,
        b: In,
        *,
        device: str | None = None,
    ) -> Out:
        """a where condition is true, and b elsewhere.

        condition: bool
        a: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        b: bool, uint8, int32, int64, float16, bfloat16, float32, float64
        Returns y.
        """
        result: Out = self._call(
            "where",
            {"condition": condition, "a": a, "b": b},
            {},
            ["y"],
            device,
        )
        return result
