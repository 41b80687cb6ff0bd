"""Sparse matrices: storing them, and keeping the largest entries of each row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from seqrec.data.histories import offsets_of, pair_keys
from seqrec.devices import upload
from seqrec.models.layers.stored import Stored

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def rows_of(values: np.ndarray, columns: np.ndarray, offsets: np.ndarray, width: int) -> csr_array:
    """Its indices have 32 bits, as SciPy would copy both sides of a product to widen them."""
    from scipy.sparse import csr_array

    indices = (array.astype(np.int32, copy=False) for array in (columns, offsets))
    return csr_array((values.astype(np.float32, copy=False), *indices), (len(offsets) - 1, width))


def stacked(blocks: list[csr_array]) -> csr_array:
    from scipy.sparse import vstack

    return blocks[0] if len(blocks) == 1 else vstack(blocks, "csr")


def product(matrix: csr_array, table: torch.Tensor) -> torch.Tensor:
    rows, starts = upload(matrix.indices, table.device), upload(matrix.indptr[:-1], table.device)
    weights = upload(matrix.data, table.device, np.float32)
    return F.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)


def heaviest(matrix: csr_array | np.ndarray, count: int | np.ndarray) -> csr_array:
    """Each row's `count` largest entries. The lower column wins a tie; a dense matrix gives positive ones."""
    if isinstance(matrix, np.ndarray):
        matrix = _contenders(matrix, int(np.max(count)))
    sizes = np.diff(matrix.indptr)
    counts = np.minimum(sizes, count)
    if not len(long := np.flatnonzero(sizes > counts)):
        return matrix
    bits = matrix.data.astype(np.float32, copy=False).view(np.int32)
    keys = pair_keys(bits ^ (bits >> 31 & 0x7FFFFFFF), -matrix.indices)  # in the floats' order, and distinct
    least = np.full(len(sizes), np.iinfo(np.int64).min)
    for row, start, size, kept in np.c_[long, matrix.indptr[long], sizes[long], counts[long]].tolist():
        least[row] = np.partition(keys[start : start + size], -kept)[-kept]
    found = np.flatnonzero(keys >= np.repeat(least, sizes))
    return rows_of(matrix.data[found], matrix.indices[found], offsets_of(counts), matrix.shape[1])


def _contenders(dense: np.ndarray, count: int) -> csr_array:
    """Each row's `count` largest entries and a few more, without zeros. Groups' maxima bound them cheaply."""
    height, width = dense.shape
    groups = min(4 * count, width)
    maxima = dense[:, : width - width % groups].reshape(height, -1, groups).max(1)
    least = np.sort(maxima)[:, -min(count, groups), None]
    cells = np.flatnonzero(dense >= np.maximum(least, np.finfo(dense.dtype).tiny))
    return rows_of(
        dense.take(cells), cells % width, np.searchsorted(cells, np.arange(height + 1) * width), width
    )


class StoredMatrix(nn.Module):
    """A sparse matrix that is saved with the weights, and stays on the host."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.values, self.columns, self.offsets, self.width = (Stored(np.empty(0)) for _ in range(4))
        self.hold(rows_of(np.empty(0), np.empty(0), np.zeros(rows + 1), columns))
        self.register_load_state_dict_post_hook(StoredMatrix._rebuild)

    def hold(self, matrix: csr_array) -> None:
        self.matrix = rows_of(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])
        self.values.array, self.columns.array = self.matrix.data, self.matrix.indices
        self.offsets.array, self.width.array = self.matrix.indptr, np.array(matrix.shape[1:])

    def _rebuild(self, *_: Any) -> None:
        self.hold(rows_of(self.values.array, self.columns.array, self.offsets.array, self.width.array.item()))
        self.matrix.check_format()  # a product trusts the indices
