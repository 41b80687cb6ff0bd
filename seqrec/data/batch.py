"""What a model encodes: histories packed side by side on the device."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from seqrec.data.histories import Histories, ranges
from seqrec.devices import upload


@dataclass(frozen=True)
class Batch:
    """A grid of R rows as wide as the longest history. A row holds several histories, end to end.

    A history begins where `positions` is 0. The few cells left over count as histories of one
    event; they are never among the outputs, so they reach no loss.
    """

    items: torch.Tensor  # (R, W)
    positions: torch.Tensor  # (R, W) counted from each history's first event
    outputs: torch.Tensor  # (N,) the cells, in row-major order, whose states are wanted

    @classmethod
    def pack(cls, histories: Histories, wanted: np.ndarray, device: torch.device) -> Self:
        """Pack non-empty histories, asking for the states after the last `wanted[i]` events of each."""
        lengths = histories.lengths
        width = int(lengths.max(initial=1))
        first_cells, rows = _place(lengths, width)
        cells = ranges(first_cells, lengths)
        grid = np.zeros((2, rows * width), np.int64)
        grid[0, cells] = histories.items
        grid[1, cells] = ranges(0, lengths)
        items, positions = upload(grid, device).view(2, rows, width)
        return cls(items, positions, upload(ranges(first_cells + lengths - wanted, wanted), device))


def _place(lengths: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """Each history's first cell, and the number of rows: a row takes the longest left, then the shortest."""
    order = np.argsort(lengths, kind="stable")
    sizes = lengths[order].tolist()
    cells = [0] * len(sizes)
    short, long, rows = 0, len(sizes) - 1, 0
    while short <= long:
        cell, end = rows * width, (rows + 1) * width
        while short <= long and cell + sizes[long] <= end:
            cells[long], cell, long = cell, cell + sizes[long], long - 1
        while short <= long and cell + sizes[short] <= end:
            cells[short], cell, short = cell, cell + sizes[short], short + 1
        rows += 1
    first_cells = np.empty(len(sizes), np.int64)
    first_cells[order] = cells
    return first_cells, max(rows, 1)
