"""The states of any number of prefixes of any length, encoded in pieces of bounded size."""

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import offsets_of, ranges
from seqrec.errors import Diverged
from seqrec.models.base import Model

CPU_EVENTS, GPU_EVENTS = 1 << 12, 1 << 18
"""Events encoded at once."""
MIN_HISTORIES = 16
"""However long they are, a recurrent model needs a few histories side by side to be quick."""


@torch.no_grad()
def states_of(model: Model, batch: Batch) -> torch.Tensor:
    """(N, D), N > 0. Prefixes that fit the window share one pass; a longer one has its last window."""
    if model.training:
        model.eval()
    batch = batch if model.scale else batch.known()
    skip = np.maximum(batch.lengths - model.window, 0)
    if len(batch) == 1:  # a request, for which arranging the passes would take as long as the model
        lengths = batch.lengths - skip
        histories = batch.histories.cut(batch.owners, skip, lengths)
        return model.encode(Batch(histories, np.zeros(1, np.int64), lengths, batch.query_times))
    firsts = np.flatnonzero(
        np.diff(batch.owners, prepend=-1) | np.diff(skip, prepend=0) | (not model.one_pass)
    )
    counts = np.diff(firsts, append=len(batch))
    lengths = (batch.lengths - skip)[firsts + counts - 1]
    # Passes of like length pack into narrow rows, which makes attention cheap.
    order = np.argsort(lengths, kind="stable")
    events = CPU_EVENTS if model.device.type == "cpu" else GPU_EVENTS
    loads = np.clip(lengths[order], 1, np.maximum(events // MIN_HISTORIES, lengths[order] // MIN_HISTORIES))
    pieces = []
    for passes in np.split(order, np.flatnonzero(np.diff(offsets_of(loads)[:-1] // events)) + 1):
        first, count = firsts[passes], counts[passes]
        histories = batch.histories.cut(batch.owners[first], skip[first], lengths[passes])
        rows = ranges(first, count)
        owners = np.repeat(np.arange(len(passes)), count)
        piece = batch.take(rows)
        pieces.append(model.encode(Batch(histories, owners, piece.lengths - skip[rows], piece.query_times)))
    states = torch.cat(pieces)
    return states[torch.from_numpy(np.argsort(ranges(firsts[order], counts[order])))]


@torch.no_grad()
def ratings_of(model: Model, states: torch.Tensor, items: np.ndarray) -> np.ndarray:
    """The rating that state i gives item i, within the range of the training ratings."""
    assert model.scale is not None
    scores = model.score_pairs(states, items).cpu().numpy()
    if not np.isfinite(scores).all():
        raise Diverged("the model's scores are not finite")
    return scores.clip(model.scale.low, model.scale.high)
