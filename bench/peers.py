"""Exact search in PyTorch, NumPy and FAISS, each set up in the ways that can be its fastest.

All keep the rows resident with their norms, reuse their buffers and compute in float32.
"""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from dataset import Array, Dataset
from harness import Call, Peer

# A GPU host need not have it.
faiss: Any = importlib.util.find_spec("faiss") and importlib.import_module("faiss")

Compute = Callable[..., tuple[torch.Tensor, ...]]
# Whether the rows are the left factor of the product. Libraries differ in which they prefer.
ORDERS = {"q@x": False, "x@q": True}


def host_to_host(compute: Compute, device: torch.device, graph: bool, *arrays: Array) -> Call:
    """Runs `compute` on `arrays` through pinned buffers, and as one CUDA graph if asked."""
    gpu = device.type == "cuda"

    def pinned_like(tensor: torch.Tensor) -> torch.Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=gpu)

    inputs = [torch.tensor(array, device=device) for array in arrays]
    host_inputs = [pinned_like(tensor) for tensor in inputs]
    host_outputs = [pinned_like(tensor) for tensor in compute(*inputs)]
    views = [tensor.numpy() for tensor in host_inputs]
    results = tuple(tensor.numpy() for tensor in host_outputs)

    def enqueue() -> None:
        for tensor, host in zip(inputs, host_inputs, strict=True):
            tensor.copy_(host, non_blocking=True)
        for host, tensor in zip(host_outputs, compute(*inputs), strict=True):
            host.copy_(tensor, non_blocking=True)

    steps = [enqueue]  # Also keeps alive the buffers that a graph refers to.
    if graph:
        captured = torch.cuda.CUDAGraph()
        # Roost's threads share the process, and may call CUDA meanwhile.
        with torch.cuda.graph(captured, capture_error_mode="thread_local"):
            enqueue()
        steps.append(captured.replay)
    stream = torch.cuda.current_stream() if gpu else None

    def call() -> tuple[Array, ...]:
        for view, array in zip(views, arrays, strict=True):
            view[...] = array
        steps[-1]()
        if stream is not None:
            stream.synchronize()
        return results

    return call


def torch_ways(dataset: Dataset, queries: Array) -> Iterator[tuple[str, bool, bool]]:
    """A name, whether rows come first, and whether to capture a graph."""
    scores = dataset.spec.rows * len(queries)
    for name, rows_first in ORDERS.items():
        if rows_first and scores > 1 << 30:
            continue  # A second buffer of that size does not fit.
        if dataset.vectors.is_cuda and scores < 1 << 27:
            yield f"{name}, graph", rows_first, True
        yield name, rows_first, False


class Flat:
    """Rows for a search that maximises q.x + bias, where the bias is -|x|^2 / 2 for l2."""

    def __init__(self, dataset: Dataset) -> None:
        self.metric, self.vectors = dataset.spec.metric, dataset.vectors
        self.device = self.vectors.device
        if self.metric == "cosine":
            self.vectors = torch.nn.functional.normalize(self.vectors)
        self.bias = self.vectors.norm(dim=1).square_().mul_(-0.5) if self.metric == "l2" else None

    def scorer(self, queries: int, rows: int, rows_first: bool) -> Callable[..., torch.Tensor]:
        scores = torch.empty(queries, rows, device=self.device)
        turned = torch.empty(rows, queries, device=self.device) if rows_first else None

        def score(q: torch.Tensor, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
            if turned is not None:
                product = torch.mm(x, q.T, out=turned).T
                return (
                    scores.copy_(product) if bias is None else torch.add(product, bias, out=scores)
                )
            if bias is None:
                return torch.mm(q, x.T, out=scores)
            return torch.addmm(bias, q, x.T, out=scores)

        return score

    def distances(self, q: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self.metric == "l2":
            squares = q.square().sum(1, keepdim=True)
            return torch.add(squares, scores, alpha=-2, out=scores).clamp_(min=0).sqrt_()
        return scores if self.metric == "dot" else 1 - scores / q.norm(dim=1, keepdim=True)

    def best(self, q: torch.Tensor, scores: torch.Tensor, k: int) -> tuple[torch.Tensor, ...]:
        values, rows = scores.topk(k)
        return rows, self.distances(q, values)

    def torch_search(self, queries: Array, k: int, rows_first: bool, graph: bool) -> Call:
        score = self.scorer(len(queries), len(self.vectors), rows_first)

        def compute(q: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return self.best(q, score(q, self.vectors, self.bias), k)

        return host_to_host(compute, self.device, graph, queries)

    def host_distances(self, q: Array, scores: Array) -> Array:
        if self.metric == "l2":
            return np.asarray(np.sqrt(np.maximum((q * q).sum(1)[:, None] - 2 * scores, 0)))
        return scores if self.metric == "dot" else 1 - scores / np.linalg.norm(q, axis=1)[:, None]

    def numpy_search(self, q: Array, k: int, rows_first: bool) -> Call:
        x, bias = self.vectors.numpy(), None if self.bias is None else self.bias.numpy()
        scores = np.empty((len(q), len(x)), np.float32)
        turned = np.empty((len(x), len(q)), np.float32)

        def call() -> tuple[Array, Array]:
            product = np.matmul(x, q.T, out=turned).T if rows_first else np.matmul(q, x.T, scores)
            if bias is not None:
                product = np.add(product, bias, out=scores)
            rows = np.stack([np.argpartition(each, -k)[-k:].copy() for each in product])
            values = np.take_along_axis(product, rows, 1)
            order = np.argsort(-values)
            best = np.take_along_axis(values, order, 1)
            return np.take_along_axis(rows, order, 1), self.host_distances(q, best)

        return call

    def faiss_search(self, index: Any, q: Array, k: int, blas: bool) -> Call:
        faiss.cvar.distance_compute_blas_threshold = 0 if blas else 2**31 - 1

        def call() -> tuple[Array, Array]:
            values, rows = index.search(q, k)
            return rows, np.sqrt(values) if self.metric == "l2" else self.host_distances(q, values)

        return call


def faiss_ways(queries: Array) -> dict[str, bool]:
    return {"BLAS": True, "SIMD": False} if len(queries) <= 16 else {"BLAS": True}


def searches(dataset: Dataset, queries: Array, k: int) -> Iterator[Peer]:
    flat = Flat(dataset)
    for way, rows_first, graph in torch_ways(dataset, queries):
        yield "PyTorch", way, partial(flat.torch_search, queries, k, rows_first, graph)
    if dataset.vectors.is_cuda:
        return
    for way, rows_first in ORDERS.items():
        yield "NumPy", way, partial(flat.numpy_search, queries, k, rows_first)
    if faiss:
        index = (faiss.IndexFlatL2 if flat.metric == "l2" else faiss.IndexFlatIP)(queries.shape[1])
        index.add(flat.vectors.numpy())
        if flat.metric == "l2":
            index.sync_l2norms()
        for way, blas in faiss_ways(queries).items():
            yield "FAISS", way, partial(flat.faiss_search, index, queries, k, blas)
