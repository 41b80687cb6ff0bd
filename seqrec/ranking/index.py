"""An approximate search of item vectors, with faiss.

Items are grouped into cells and coded in four bits for each two dimensions. A search scans the codes of the
most promising cells, and gives a shortlist its exact scores. First the space is stretched along the
directions that real queries take, so that the codes are precise where it matters to scores. The longest
vectors, usually the popular items', would be coded badly and are wanted most, so they are always scored.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from safetensors.numpy import load_file, save

from seqrec import storage
from seqrec.data.histories import UNKNOWN
from seqrec.errors import SeqrecError, extra
from seqrec.storage import Location
from seqrec.storage.sealed import Sealed

FOLDER, FILE = "index", "index.safetensors"
VECTORS_AT_ONCE = 1 << 16
HEAD_SHARE = 0.004


class Effort(NamedTuple):
    cells: int
    shortlist: int


class IndexManifest(Sealed):
    kind = "index"
    fix = "make it again with `seqrec index`, or delete it"

    model: str
    """The checksum of the model that it is for."""
    efforts: dict[int, Effort]
    recall: float | None = None
    """What was asked for."""
    measured: dict[str, Any] | None = None


@dataclass(frozen=True)
class Index:
    vectors: np.ndarray
    """The model's own, which are not stored again."""
    codes: Any
    stretch: np.ndarray
    """Takes a query to the space of the codes."""
    head: np.ndarray
    """The items that have no code, and are always scored."""
    efforts: dict[int, Effort]
    """What it takes to find the top items down to each depth, by rising depth."""

    @classmethod
    def build(cls, vectors: np.ndarray, queries: np.ndarray) -> Self:
        """Without efforts."""
        faiss, rng, width = _faiss(), np.random.default_rng(0), vectors.shape[1]
        energies, axes = np.linalg.eigh(np.cov(queries.T) + np.outer(queries.mean(0), queries.mean(0)))
        scales = np.sqrt(energies.clip(0) + 1e-4 * energies.mean() + 1e-30)
        turn = np.linalg.qr(rng.normal(size=(width + width % 2, width)))[0].T  # evens out the dimensions
        forward, stretch = ((axes * factors @ turn).astype(np.float32) for factors in (scales, 1 / scales))
        cells, size, centre = round(math.sqrt(len(vectors))), turn.shape[1], vectors.mean(0)

        def placed(items: np.ndarray) -> np.ndarray:
            return (vectors[items] - centre) @ forward

        parts = np.array_split(np.arange(len(vectors)), len(vectors) // VECTORS_AT_ONCE + 1)
        lengths = np.concatenate([np.linalg.norm(placed(items), axis=1) for items in parts])
        head, coded = np.split(np.argsort(-lengths), [math.ceil(HEAD_SHARE * len(vectors))])
        centroids = faiss.IndexFlatL2(size)
        codes = faiss.IndexIVFPQFastScan(centroids, size, cells, size // 2, 4, faiss.METRIC_INNER_PRODUCT)
        codes.by_residual, codes.cp.spherical, codes.cp.min_points_per_centroid = True, False, 1
        codes.train(placed(rng.permutation(coded)[: max(64 * cells, 10_000)]))
        for items in np.array_split(np.sort(coded), len(parts)):
            codes.add_with_ids(placed(items), items)
        centroids.metric_type = (
            faiss.METRIC_INNER_PRODUCT
        )  # items join the nearest cell; queries take the best
        return cls(vectors, codes, stretch, head, {})

    def shortlists(self, queries: np.ndarray, effort: Effort) -> np.ndarray:
        """(N, shortlist): items by falling approximate score, then `UNKNOWN` if the cells had too few."""
        settings = _faiss().SearchParametersIVF(nprobe=effort.cells)
        return self.codes.search(queries @ self.stretch, effort.shortlist, params=settings)[1]

    def nearest(self, queries: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """(N, depth) exact scores and their items, best first."""
        effort = self.efforts[depth]
        shortlists, step = self.shortlists(queries, effort), max(VECTORS_AT_ONCE // 8 // effort.shortlist, 1)
        tops = [
            self._rescored(queries[start : start + step], shortlists[start : start + step], depth)
            for start in range(0, len(queries), step)
        ]
        return np.concatenate([scores for scores, _ in tops]), np.concatenate([items for _, items in tops])

    def _rescored(self, queries: np.ndarray, found: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        scores = (self.vectors.take(found, 0) @ queries[:, :, None])[..., 0]
        scores[found == UNKNOWN] = -np.inf
        best = torch.from_numpy(np.hstack([scores, queries @ self._head_vectors])).topk(depth)
        places, coded = best.indices.numpy(), found.shape[1]
        items = np.take_along_axis(found, np.minimum(places, coded - 1), 1)
        return best.values.numpy(), np.where(places < coded, items, self.head[np.maximum(places - coded, 0)])

    @cached_property
    def _head_vectors(self) -> np.ndarray:
        return self.vectors[self.head].T.copy()

    def save(self, model: Location, checksum: str, notes: dict[str, Any]) -> None:
        with storage.staged(model / FOLDER) as scratch:
            scratch.mkdir()
            arrays = {
                "codes": _faiss().serialize_index(self.codes),
                "stretch": self.stretch,
                "head": self.head,
            }
            (scratch / FILE).write_bytes(save(arrays))
            IndexManifest(model=checksum, efforts=self.efforts, **notes).seal(scratch)
            storage.remove(model / FOLDER)

    @classmethod
    def load(cls, model: Location, checksum: str, vectors: np.ndarray) -> Self:
        faiss = _faiss()
        with IndexManifest.unsealed(model / FOLDER) as (manifest, files):
            if manifest.model != checksum:
                raise SeqrecError(f"the index in {model / FOLDER} is another model's; {manifest.fix}")
            arrays = load_file(files[FILE])
            codes = faiss.deserialize_index(arrays["codes"])
            return cls(vectors, codes, arrays["stretch"], arrays["head"], manifest.efforts)


def _faiss() -> ModuleType:
    with extra("index"):
        import faiss
    return faiss
