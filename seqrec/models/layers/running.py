"""Running sums within ragged histories. No rounding error passes from one history to another."""

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import ranges
from seqrec.devices import upload


def scan(added: torch.Tensor, positions: np.ndarray, kept: torch.Tensor | None = None) -> torch.Tensor:
    """x_t = kept_t ∘ x_(t−1) + added_t, from zero wherever `positions` is 0, in log₂(length) rounds."""
    rounds = int(positions.max(initial=kept is not None)).bit_length()  # `kept` must always get a gradient
    for shift in (1 << n for n in range(rounds)):
        rows = upload(np.flatnonzero(positions >= shift), added.device)
        earlier = added.index_select(0, rows - shift)
        if kept is not None:
            factors = kept.index_select(0, rows)
            earlier = earlier * factors
            kept = kept.index_copy(0, rows, factors * kept.index_select(0, rows - shift))
        added = added.index_add(0, rows, earlier)
    return added


def prefix_sums(values: torch.Tensor, batch: Batch) -> torch.Tensor:
    """(N, D): the sum over each prefix of `values`, which has a row for every event of the histories."""
    new = (np.diff(batch.owners, prepend=-1) | np.diff(batch.lengths, prepend=0)) != 0
    distinct = batch.take(new)
    positions = ranges(0, np.bincount(distinct.owners))
    gains = np.where(positions, np.diff(distinct.lengths, prepend=0), distinct.lengths)
    events, rows = ranges(distinct.ends - gains, gains), np.repeat(np.arange(len(distinct)), gains)
    if len(events) < len(values):
        values = values.index_select(0, upload(events, values.device))
    sums = values.new_zeros(len(distinct), values.shape[1]).index_add(0, upload(rows, values.device), values)
    sums = scan(sums, positions)
    return sums if new.all() else sums.index_select(0, upload(new.cumsum() - 1, values.device))


def prefix_bags(values: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Those sums over the square root of the prefixes' lengths."""
    roots = np.sqrt(np.maximum(batch.lengths, 1))[:, None]
    return prefix_sums(values, batch) / upload(roots, values.device, np.float32)
