"""An approximate search of item vectors, with faiss.

Items are grouped into cells and coded in four bits for each two dimensions. A search scans the codes of the
most promising cells, and gives a shortlist its exact scores. First the space is stretched along the
directions that real queries take, so that the codes are precise where it matters to scores.
"""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file, save

from seqrec import storage
from seqrec.data.histories import UNKNOWN
from seqrec.errors import SeqrecError
from seqrec.serving.sealed import seal, unsealed
from seqrec.storage import Location

FOLDER, FILE = "index", "index.safetensors"
VECTORS_AT_ONCE = 1 << 16


class Effort(NamedTuple):
    cells: int
    shortlist: int


@dataclass(frozen=True)
class Index:
    vectors: np.ndarray
    """The model's own, which are not stored again."""
    codes: Any
    stretch: np.ndarray
    """Takes a query to the space of the codes."""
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
        sample = (vectors[rng.permutation(len(vectors))[: max(64 * cells, 10_000)]] - centre) @ forward
        centroids = faiss.IndexFlatL2(size)
        codes = faiss.IndexIVFPQFastScan(centroids, size, cells, size // 2, 4, faiss.METRIC_INNER_PRODUCT)
        codes.by_residual, codes.cp.spherical, codes.cp.min_points_per_centroid = True, False, 1
        codes.train(sample)
        for start in range(0, len(vectors), VECTORS_AT_ONCE):
            codes.add((vectors[start : start + VECTORS_AT_ONCE] - centre) @ forward)
        centroids.metric_type = (
            faiss.METRIC_INNER_PRODUCT
        )  # items join the nearest cell; queries take the best
        return cls(vectors, codes, stretch, {})

    def shortlists(self, queries: np.ndarray, effort: Effort) -> np.ndarray:
        """(N, shortlist): items by falling approximate score, then `UNKNOWN` if the cells had too few."""
        settings = _faiss().SearchParametersIVF(nprobe=effort.cells)
        return self.codes.search(queries @ self.stretch, effort.shortlist, params=settings)[1]

    def nearest(self, queries: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """(N, depth) exact scores and their items, best first."""
        effort = self.efforts[depth]
        found, step = self.shortlists(queries, effort), max(VECTORS_AT_ONCE // 8 // effort.shortlist, 1)
        scores = np.empty(found.shape, np.float32)
        for rows in (slice(start, start + step) for start in range(0, len(found), step)):
            scores[rows] = (self.vectors.take(found[rows], 0) @ queries[rows, :, None])[..., 0]
        scores[found == UNKNOWN] = -np.inf
        best = np.argsort(-scores, 1)[:, :depth]
        return np.take_along_axis(scores, best, 1), np.take_along_axis(found, best, 1)

    def save(self, model: Location, checksum: str, measured: dict[str, Any]) -> None:
        with storage.staged(model / FOLDER) as scratch:
            scratch.mkdir()
            arrays = {"codes": _faiss().serialize_index(self.codes), "stretch": self.stretch}
            (scratch / FILE).write_bytes(save(arrays))
            seal(scratch, "index", {"model": checksum, "efforts": self.efforts, "measured": measured})
            storage.remove(model / FOLDER)

    @classmethod
    def load(cls, model: Location, checksum: str, vectors: np.ndarray) -> Self:
        faiss, fix = _faiss(), "make it again with `seqrec index`, or use --exact"
        with unsealed(model / FOLDER, "index", fix) as (manifest, files):
            if manifest["model"] != checksum:
                raise SeqrecError(f"the index in {model / FOLDER} is another model's; {fix}")
            arrays = load_file(files[FILE])
            efforts = {int(depth): Effort(*effort) for depth, effort in manifest["efforts"].items()}
            return cls(vectors, faiss.deserialize_index(arrays["codes"]), arrays["stretch"], efforts)


def _faiss() -> ModuleType:
    try:
        import faiss
    except ImportError:
        raise SeqrecError("an index needs faiss: pip install 'seqrec[index]'; --exact does without") from None
    return faiss
