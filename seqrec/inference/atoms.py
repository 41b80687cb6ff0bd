"""S2PNM's dictionary, made readable."""

import numpy as np
import pyarrow as pa
import torch

from seqrec.artifacts.bundle import Bundle
from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.errors import SeqrecError
from seqrec.models.factor.s2pnm import S2PNM


@torch.no_grad()
def atom_items(bundle: Bundle, k: int) -> pa.Table:
    """For each atom, the `k` items whose scores it raises most: `atom`, `rank`, `item_id`, `score`."""
    model = _with_dictionary(bundle)
    vectors, atoms = model.vectors(slice(None))[:, :-1], model.dictionary[:, :-1]
    k = min(k, len(vectors))
    tops = [(part @ vectors.T).topk(k) for part in atoms.split(max((1 << 24) // len(vectors), 1))]
    scores, items = (torch.cat(parts).cpu().numpy().ravel() for parts in zip(*tops, strict=True))
    numbers, ranks = np.divmod(np.arange(len(items)), k)
    return pa.table(
        {"atom": numbers, "rank": ranks + 1, "item_id": bundle.item_ids.take(items), "score": scores}
    )


@torch.no_grad()
def atom_weights(bundle: Bundle, history: Histories, k: int) -> pa.Table:
    """The `k` heaviest atoms after each event of a history: `event` (from 1), `item_id`, `atom`, `weight`."""
    model = _with_dictionary(bundle).eval()
    batch = Batch.runs(history, 1, history.lengths)
    tops = [
        part.topk(min(k, part.shape[1])) for part in model.posterior(batch if model.scale else batch.known())
    ]
    weights, atoms = (torch.cat(parts).cpu().numpy() for parts in zip(*tops, strict=True))
    events, _ = active = np.nonzero(weights)
    items = pa.array(history.items[events], mask=history.items[events] == UNKNOWN)
    columns = {"event": events + 1, "item_id": bundle.item_ids.take(items), "atom": atoms[active]}
    return pa.table(columns | {"weight": weights[active]})


def _with_dictionary(bundle: Bundle) -> S2PNM:
    if not isinstance(bundle.ranker.model, S2PNM):
        raise SeqrecError("this run's model has no dictionary; only s2pnm has, in its variants full and dynm")
    return bundle.ranker.model
