"""FBGEMM's table-batched embedding ops on the CPU, over the stacked tables."""

import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_inference as inference
from fbgemm_gpu import split_table_batched_embeddings_ops_training as training
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from torch import Tensor

from ..workload import ADAGRAD_EPS, INITIAL_ACCUMULATOR, LEARNING_RATE, Task, Workload
from . import pytorch

_TYPES = {"float32": "fp32", "float16": "fp16", "int8": "int8", "int4": "int4"}
_HOST = training.EmbeddingLocation.HOST
_UNCHECKED = training.BoundsCheckMode.NONE


class Adagrad:
    """The backward pass steps the rows in place. The dim must be a multiple of 4."""

    def __init__(self, workload: Workload) -> None:
        self._op = training.SplitTableBatchedEmbeddingBagsCodegen(
            [(sum(workload.rows), workload.dim, _HOST, training.ComputeDevice.CPU)],
            optimizer=EmbOptimType.EXACT_ADAGRAD,
            learning_rate=LEARNING_RATE,
            eps=ADAGRAD_EPS,
            pooling_mode=training.PoolingMode[workload.pooling.upper()],
            bounds_check_mode=_UNCHECKED,
        )
        weights = self._op.split_embedding_weights()[0].split(workload.rows)
        for weight, rows in zip(weights, workload.initial_tables(), strict=True):
            weight.numpy()[:] = rows
        self._op.split_optimizer_states()[0][0].fill_(INITIAL_ACCUMULATOR)

    def lookup(self, keys: Tensor, offsets: Tensor) -> Tensor:
        self._pooled = self._op(keys, offsets)
        return self._pooled.detach()

    def update(self, gradient: Tensor) -> None:
        self._pooled.backward(gradient.view_as(self._pooled))


class Inference:
    """Sums to float32. A quantized row's scale and bias are float16."""

    def __init__(self, workload: Workload) -> None:
        table = ("", sum(workload.rows), workload.dim, SparseType(_TYPES[workload.dtype]), _HOST)
        op = inference.IntNBitTableBatchedEmbeddingBagsCodegen(
            [table], device="cpu", output_dtype=SparseType.FP32, bounds_check_mode=_UNCHECKED
        )
        op.initialize_weights()
        [(values, scales)] = op.split_embedding_weights()
        packed = pytorch.RowType(workload).stacked().view(torch.uint8)
        values.copy_(packed[:, : values.shape[1]])
        if scales is not None:
            tail = packed[:, values.shape[1] :].contiguous()
            tail = tail.view(torch.float32).half() if workload.dtype == "int8" else tail
            scales.copy_(tail.view(torch.uint8))
        self.lookup = op.forward


class Kernel(pytorch.Kernel):
    def load(self) -> Adagrad | Inference:
        return (Adagrad if self.workload.task is Task.TRAIN else Inference)(self.workload)
