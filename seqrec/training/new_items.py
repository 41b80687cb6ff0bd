"""Items that have text but no training event join a trained model's catalogue."""

from dataclasses import replace

import numpy as np
import torch

from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN
from seqrec.data.item_text import later_text_vectors
from seqrec.ranking.ranker import Ranker
from seqrec.training.rows import Lookalikes, row_owners


def with_new_items(config: Config, dataset: Dataset, ranker: Ranker) -> tuple[Ranker, np.ndarray]:
    """The wider ranker, and its items' rows in the dataset. Scores of the other items do not change.

    Whatever the model holds for each item, a new one gets a blend of that of the items with similar text.
    """
    known, model = len(ranker.counts), ranker.model
    if config.model.text is None:
        return ranker, np.arange(known)
    later, text = later_text_vectors(dataset, config.model.text, known)
    if not len(later) or not ranker.features["text"].any():
        return ranker, np.arange(known)

    fill = {"attributes": UNKNOWN}
    features = {
        name: array if name == "fields" else _padded(array, len(later), fill.get(name, array.min()))
        for name, array in ranker.features.items()
    }
    features["text"][known:] = text
    users = 0 if model.users is None else len(model.users)
    facts = Facts(_padded(ranker.counts, len(later), 0), users, model.scale, features)
    lookalikes = Lookalikes(text, ranker.features["text"], ranker.counts)
    state = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    for name, (axis, owner) in row_owners(config.model, facts).items():
        if owner == "item":
            rows = state[name].movedim(axis, 0)
            state[name] = torch.cat([rows, lookalikes.blend(rows)]).movedim(0, axis)
    with torch.random.fork_rng(devices=[]):
        wider = config.model.assemble(facts)
    wider.load_state_dict(state)
    widened = replace(ranker, model=wider.to(model.device).eval(), counts=facts.counts, features=features)
    return widened, np.concatenate([np.arange(known), later])


def _padded(array: np.ndarray, rows: int, value: float) -> np.ndarray:
    return np.concatenate([array, np.full((rows, *array.shape[1:]), value, array.dtype)])
