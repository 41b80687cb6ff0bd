"""A start for a rating model's biases, which saves the epochs that gradients would spend on them."""

import numpy as np
import torch

from seqrec.models.base import Training
from seqrec.models.factor.biased_mf import BiasedMF
from seqrec.models.layers.ratings import ratings_in

PASSES = 3
USER_PENALTY, ITEM_PENALTY = 3, 2


def start_biases(model: BiasedMF, training: Training) -> None:
    """Alternating ridge regression of the ratings on μ + b_u + b_j."""
    assert model.scale is not None
    users, items = np.zeros(len(model.users)), np.zeros(len(model.items))
    for _ in range(PASSES):
        sums, counts = np.zeros((2, len(items)))
        for part in training():
            rated = ~np.isnan(ratings_in(part))
            owners, chosen, above = (
                part.owners[rated],
                part.items[rated],
                ratings_in(part)[rated] - model.scale.mean,
            )
            left = np.bincount(owners, above - items[chosen], len(part))
            users[part.users] = own = left / (np.bincount(owners, minlength=len(part)) + USER_PENALTY)
            np.add.at(sums, chosen, above - own[owners])
            np.add.at(counts, chosen, 1.0)
        items = sums / (counts + ITEM_PENALTY)
    model.users.weight.data[:, -1], model.items.weight.data[:, -1] = map(torch.from_numpy, (users, items))
