"""Histories packed side by side, for attention without padding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import ranges
from seqrec.devices import upload
from seqrec.models.base import Events


@dataclass(frozen=True)
class Cells:
    """What a network needs to know of a grid, as tensors."""

    positions: torch.Tensor  # (R, W) counted from each history's first event
    remaining: torch.Tensor  # (R, W) how many events of its history follow each cell
    times: torch.Tensor  # (R, W) in microseconds; 0 in a log without times
    asked: torch.Tensor  # (R, W) the time of the event to be predicted after each cell
    outputs: torch.Tensor  # (N,) the cell of each prefix's last event

    @classmethod
    def row(cls, events: Events) -> Self:
        """A grid of one history, whose last state is wanted."""
        positions = torch.arange(events.vectors.shape[0])[None]
        last = positions[0, -1:]
        asked = torch.cat([events.times, events.asked])[None, 1:]
        return cls(positions, last - positions, events.times[None], asked, last)

    @property
    def distances(self) -> torch.Tensor:
        """(W, W) between the columns."""
        return self._behind().abs()

    def visible(self, causal: bool = True) -> torch.Tensor:
        """(R, 1, W, W): a cell sees itself and its history's earlier cells, or if not causal all."""
        behind, ahead = self._behind(), 0 if causal else self.remaining[:, None, :, None]
        return (behind >= -ahead) & (behind <= self.positions[:, None, :, None])

    def mask(self, causal: bool = True) -> torch.Tensor:
        """`visible`, to be added to attention's logits."""
        return torch.where(self.visible(causal), 0.0, -torch.inf)

    def _behind(self) -> torch.Tensor:
        columns = torch.arange(self.positions.shape[1], device=self.positions.device)
        return columns[:, None] - columns


@dataclass(frozen=True)
class Grid:
    """R rows as wide as the longest history. A row holds several histories, end to end.

    A history begins where `positions` is 0. The few cells left over count as histories of one
    event; they are never among the outputs, so they reach no loss.
    """

    batch: Batch
    cells: np.ndarray  # (events,) where each stands, in row-major order
    items: np.ndarray  # (R, W)
    positions: np.ndarray  # (R, W) counted from each history's first event
    outputs: np.ndarray  # (N,) the cell of each prefix's last event

    @classmethod
    def pack(cls, batch: Batch) -> Self:
        lengths = batch.histories.lengths
        width = int(lengths.max(initial=1))
        first_cells, rows = _place(lengths, width)
        cells = ranges(first_cells, lengths)
        items, positions = np.zeros((2, rows, width), np.int64)
        items.flat[cells], positions.flat[cells] = batch.histories.items, ranges(0, lengths)
        return cls(batch, cells, items, positions, first_cells[batch.owners] + batch.lengths - 1)

    def upload(self, device: torch.device) -> Cells:
        batch, lengths, times = self.batch, self.batch.histories.lengths, self.batch.histories.times
        asked = np.roll(times, -1)
        if len(times):
            asked[batch.ends - 1] = times[batch.ends - 1] if batch.query_times is None else batch.query_times
        planes = np.zeros((4, self.items.size), np.int64)
        planes[0] = self.positions.ravel()
        planes[1:, self.cells] = np.repeat(lengths - 1, lengths) - planes[0, self.cells], times, asked
        positions, remaining, then, now = upload(planes.reshape(4, *self.items.shape), device)
        return Cells(positions, remaining, then, now, upload(self.outputs, device))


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
