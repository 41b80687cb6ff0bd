"""S2PNM at its paper's sizes against a plain padded implementation."""

import numpy as np
import torch

from benchmarks import table
from benchmarks.padded import epoch_seconds, packed_epoch
from seqrec.data.facts import Facts, RatingScale
from seqrec.data.histories import Histories
from seqrec.devices import default_device, keep_freed_memory
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.training.learner import Learner
from tests import reference

NETFLIX_RATINGS = 100e6
SCALE = RatingScale(mean=3.5, deviation=1, low=0.5, high=5)


def _learner(recipe: str, training: Histories, users: int) -> Learner:
    facts = Facts(np.bincount(training.items), users, SCALE)
    return Learner(load_config(recipe, {"task": "rating"}), facts, 0, Runtime(default_device()))


def _padded_epoch(learner: Learner, training: Histories) -> float:
    """Shuffled histories, 16 a batch, each batch padded to its longest, on torch's own GRU and Adam."""
    assert training.ratings is not None
    model, cuts = learner.network.model, training.offsets[1:-1]
    items, ratings = (
        [part.tolist() for part in np.split(flat, cuts)] for flat in (training.items, training.ratings)
    )
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step(users: np.ndarray) -> None:
        rows = (
            reference.padded([lists[user] for user in users]).to(model.device) for lists in (items, ratings)
        )
        optimizer.zero_grad()
        reference.s2pnm_error(model, torch.tensor(users, device=model.device), *rows).backward()
        optimizer.step()

    order = np.random.default_rng(0).permutation(np.flatnonzero(training.lengths))
    return epoch_seconds(step, np.split(order, range(16, len(order), 16)), np.inf)


def compare(name: str, training: Histories) -> None:
    keep_freed_memory()
    events, users = len(training.items), len(training)
    rates = {
        "Padded, the paper's sizes": events
        / _padded_epoch(_learner("s2pnmpaper", training, users), training),
        "s2pnmpaper": events / packed_epoch(_learner("s2pnmpaper", training, users), training),
        "s2pnm": events / packed_epoch(_learner("s2pnm", training, users), training),
        "s2pnm, 5 million users in the table": events
        / packed_epoch(_learner("s2pnm", training, 5_000_000), training),
    }
    table.heading(f"Rating on {name}", "Trainer", "Events/s", "Against padded", "Hours for 100M ratings")
    for trainer, rate in rates.items():
        table.row(trainer, rate, f"{rate / next(iter(rates.values())):.1f}×", NETFLIX_RATINGS / rate / 3600)
