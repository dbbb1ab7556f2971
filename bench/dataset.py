"""Seeded vectors, held both in a Roost table and in a PyTorch tensor on the same device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

import corpus
from harness import Bench, count

Array = NDArray[Any]
CHUNK_VALUES = 1 << 25
GROUPS = 10


@dataclass(frozen=True)
class Spec:
    data: str
    rows: int
    width: int = 512
    metric: Literal["l2", "cosine", "dot"] = "l2"
    dtype: str = "float32"
    churned: bool = False

    def __str__(self) -> str:
        traits = [self.metric, self.dtype, "churned" * self.churned]
        unusual = [each for each in traits if each not in ("l2", "float32", "")]
        return " ".join([self.data, f"{count(self.rows)}x{self.width}", *unusual])


class Source:
    """Draws rows and queries from one distribution."""

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self._spec, self._device = spec, device
        self._random = torch.Generator(device).manual_seed(0)
        self._centres = 2 * self._normal(1) + self._normal(1000)
        self._loudness = torch.ones(spec.width, device=device)
        self._loudness[7::128] = 20
        self._real = corpus.load()["vectors"] if spec.data == "real" else None

    def _normal(self, rows: int) -> torch.Tensor:
        return torch.randn(rows, self._spec.width, generator=self._random, device=self._device)

    def _embeddings(self, rows: int) -> torch.Tensor:
        """Unit vectors with a shared mean, clusters and a few loud coordinates."""
        clusters = torch.randint(1000, (rows,), generator=self._random, device=self._device)
        vectors = self._normal(rows).mul_(0.7).add_(self._centres[clusters]).mul_(self._loudness)
        return torch.nn.functional.normalize(vectors)

    def _stored(self, vectors: torch.Tensor) -> torch.Tensor:
        return vectors.to(getattr(torch, self._spec.dtype)).float()

    def rows(self, first: int, rows: int) -> torch.Tensor:
        if self._real is not None:
            return torch.from_numpy(self._real[first : first + rows])
        match self._spec.data:
            case "gaussian":
                return self._stored(self._normal(rows))
            case "embedding":
                return self._stored(self._embeddings(rows))
            case "equal":
                return self._centres[:1].expand(rows, -1)
        raise ValueError(f"no data is called {self._spec.data!r}")

    def queries(self, rows: int) -> Array:
        if self._real is not None:
            # Halfway between two descriptions, so that no query is a stored row.
            pairs = torch.from_numpy(self._real[:rows] + self._real[-rows:])
            drawn = torch.nn.functional.normalize(pairs)
        else:
            drawn = self._normal(rows) if self._spec.data == "equal" else self.rows(0, rows)
        return np.ascontiguousarray(drawn.cpu().numpy())


class Dataset:
    """Row `i` of `vectors` has the id `i`, and the value `groups[i]` in the column "group"."""

    def __init__(self, bench: Bench, spec: Spec, grouped: bool) -> None:
        self.spec, self.source = spec, Source(spec, bench.torch_device)
        self.random = np.random.default_rng(0)
        self.groups = self.random.integers(GROUPS, size=spec.rows) if grouped else None
        self.vectors = torch.empty(spec.rows, spec.width, device=bench.torch_device)
        chunk = min(CHUNK_VALUES // spec.width, spec.rows)
        self._staging = torch.empty(chunk, spec.width, pin_memory=bench.gpu)
        for first in range(0, spec.rows, chunk):
            rows = self.vectors[first : first + chunk]
            rows.copy_(self.source.rows(first, len(rows)))

        columns = {"group": "int64"} if grouped else {}
        self.table = bench.db.create_table("t", spec.width, spec.metric, columns, dtype=spec.dtype)
        self._upsert(np.arange(spec.rows))
        for _ in range(6 if spec.churned else 0):
            half = self.random.permutation(spec.rows)[: spec.rows // 2]
            self.table.delete(half)
            self._upsert(self.random.permutation(half))

    def _upsert(self, all_ids: Array) -> None:
        for first in range(0, len(all_ids), len(self._staging)):
            ids = all_ids[first : first + len(self._staging)]
            columns = {} if self.groups is None else {"group": self.groups[ids]}
            self.table.upsert(
                ids, self._staging[: len(ids)].copy_(self.take(ids)).numpy(), **columns
            )

    def take(self, ids: Array) -> torch.Tensor:
        """Ids beyond the last row wrap around: rows that are inserted again keep their vectors."""
        return self.vectors[torch.from_numpy(ids).to(self.vectors.device) % self.spec.rows]

    def exact(self, queries: Array, ids: Array) -> Array:
        """In float64, the distance from each query to the rows in its row of `ids`."""
        pairs = torch.from_numpy(queries).to(self.vectors.device, torch.float64)[:, None]
        parts, step = [], max(CHUNK_VALUES // 8 // (ids.shape[1] * self.spec.width), 1)
        for first in range(0, len(ids), step):
            q, x = pairs[first : first + step], self.take(ids[first : first + step]).double()
            if self.spec.metric == "l2":
                parts.append((q - x).norm(dim=2))
            elif self.spec.metric == "dot":
                parts.append((q * x).sum(2))
            else:
                parts.append(1 - torch.cosine_similarity(q, x, dim=2))
        return np.asarray(torch.cat(parts).cpu())

    def check_hits(self, queries: Array, hits: Any, theirs: tuple[Array, Array] | None) -> None:
        """Roost's distances are exact, and no peer finds a nearer row. Ties may go either way."""
        ids = np.array(hits.ids)
        exact = self.exact(queries, ids)
        slack = 1e-5 * np.abs(exact).max() + 5e-7
        np.testing.assert_allclose(np.asarray(hits.distances), exact, 0, slack)
        assert np.diff(np.sort(ids)).all(), "an id is repeated"
        if theirs is not None:
            sign = -1 if self.spec.metric == "dot" else 1
            nearest = np.sort(sign * self.exact(queries, theirs[0]))
            np.testing.assert_array_less(sign * exact, nearest + slack, "Roost missed a row")
            # The peers' formula for l2 cancels, which shows where distances are small.
            np.testing.assert_allclose(theirs[1], exact, 1e-3, 5e-3, err_msg="the peer is off")


@contextmanager
def loaded(bench: Bench, spec: Spec, grouped: bool = False) -> Iterator[Dataset]:
    try:
        dataset = Dataset(bench, spec, grouped)
        yield dataset
        del dataset.vectors
    finally:
        for name in bench.db.list():
            bench.db.delete(name)
        torch.cuda.empty_cache()
