"""Which of a model's tensors have a row for each item or user, and rows for items that it has not met."""

from typing import Literal

import numpy as np
import torch

from seqrec.data.facts import Facts
from seqrec.models.base import Model
from seqrec.models.config import ModelConfig

Owner = Literal["item", "user", "attribute"]
OWNERS: tuple[Owner, ...] = ("item", "user", "attribute")

NEIGHBOURS, TEMPERATURE = 10, 0.05
MOST_DONORS = 50_000
"""Neighbours are sought among the most frequent items, whose rows are also the best trained."""
PAIRS_AT_ONCE = 1 << 23


def miniature(config: ModelConfig, facts: Facts, rows: int = 2) -> Model:
    """The model as it would be with `rows` items, one more user, and two more attributes than it has."""
    features = {name: np.resize(array, (rows, *array.shape[1:])) for name, array in facts.features.items()}
    if "fields" in features:
        features["fields"] = np.full(rows + 2, facts.features["fields"].max())
        features["attributes"] = np.zeros_like(features["attributes"])
    with torch.random.fork_rng(devices=[]):
        return config.assemble(Facts(np.ones(rows, np.int64), rows + 1, facts.scale, features))


def row_owners(config: ModelConfig, facts: Facts) -> dict[str, tuple[int, Owner]]:
    """The tensors that grow with the data: along which axis, and with what.

    They are found by building the model at two sizes, so that no model has to declare them.
    """
    small, large = (miniature(config, facts, rows).state_dict() for rows in (2, 5))
    return {
        name: (axis, owner)
        for name, tensor in small.items()
        for axis, sizes in enumerate(zip(tensor.shape, large[name].shape, strict=True))
        for extra, owner in enumerate(OWNERS)
        if sizes == (2 + extra, 5 + extra)
    }


class Lookalikes:
    """For each of some new items, the known ones of the most similar text."""

    def __init__(self, new_text: np.ndarray, known_text: np.ndarray, counts: np.ndarray) -> None:
        usable = np.flatnonzero(known_text.any(1) & (counts > 0))
        donors = torch.from_numpy(usable[np.argsort(-counts[usable], kind="stable")[:MOST_DONORS]])
        new, known = (
            torch.nn.functional.normalize(text)
            for text in (torch.from_numpy(new_text), torch.from_numpy(known_text)[donors])
        )
        blocks = new.split(PAIRS_AT_ONCE // max(len(donors), 1))
        found = [(block @ known.T).topk(min(NEIGHBOURS, len(donors))) for block in blocks]
        self.items = donors[torch.cat([top.indices for top in found])]  # (N, K)
        self.weights = (torch.cat([top.values for top in found]) / TEMPERATURE).softmax(1)

    def blend(self, rows: torch.Tensor) -> torch.Tensor:
        """From a row for each known item, one for each new item."""
        blended = rows.new_zeros(len(self.items), rows[0].numel(), dtype=torch.float32)
        for items, weights in zip(self.items.T, self.weights.T, strict=True):
            blended += weights[:, None] * rows[items].reshape(blended.shape)
        return blended.view(-1, *rows.shape[1:]).to(rows.dtype)
