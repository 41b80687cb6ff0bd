"""The fast path against plain padded PyTorch, on the default device. Needs no Ray, DuckDB or data.

Usage: python -m benchmarks.padded
"""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks import synthetic, table
from seqrec.data.epochs import batches
from seqrec.data.facts import Facts
from seqrec.data.histories import Histories
from seqrec.devices import default_device, keep_freed_memory
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.training.learner import Learner
from tests import reference

BATCH_ROWS = 256
WARM_UP_STEPS = 3


def epoch_seconds(step: Callable[[Any], object], work: Sequence[Any], budget: float) -> float:
    """The time of a step for each piece of work, scaled from those that fit in `budget` seconds."""

    def now() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    for piece in work[:WARM_UP_STEPS]:
        step(piece)
    started, done = now(), 0
    while done < len(work) and time.perf_counter() - started < budget:
        step(work[done])
        done += 1
    return (now() - started) * len(work) / done


def packed_epoch(learner: Learner, training: Histories) -> float:
    dealt = learner.dealer().deal(training, np.random.default_rng(0))
    numbers = itertools.count(1)
    return epoch_seconds(lambda batch: learner.step(batch, next(numbers)), list(batches(dealt)), np.inf)


def padded_epoch(learner: Learner, training: Histories, budget: float) -> float:
    """UFRec with a row for each prefix, as in its paper; SASRec with a row for each user, as in its own."""
    network, device, dropout = learner.network, learner.runtime.device, learner.stage.model.dropout
    lists = [items.tolist() for items in np.split(training.items, training.offsets[1:-1])]
    window = network.model.window
    if future := learner.stage.objectives.future:
        columns = reference.prefixes(lists, future.horizon, window)

        def loss(*batch: torch.Tensor) -> torch.Tensor:
            return reference.losses(network, *batch, dropout)[1]
    else:
        recent = [items[-window - 1 :] for items in lists]
        columns = (torch.tensor([items + [-100] * (window + 1 - len(items)) for items in recent]),)

        def loss(*batch: torch.Tensor) -> torch.Tensor:
            states = reference.encode(network.model, batch[0][:, :-1].clamp(min=0), dropout)
            return F.cross_entropy(
                states.flatten(0, 1) @ network.model.items.weight.T, batch[0][:, 1:].flatten()
            )

    columns = tuple(column.to(device) for column in columns)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)

    def step(rows: torch.Tensor) -> None:
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=learner.dtype == torch.bfloat16):
            total = loss(*(column[rows] for column in columns))
        total.backward()
        optimizer.step()

    return epoch_seconds(step, torch.randperm(len(columns[0]), device=device).split(BATCH_ROWS), budget)


def compare(name: str, training: Histories, budget: float = 10) -> None:
    keep_freed_memory()
    runtime = Runtime(default_device())
    table.heading(
        f"An epoch on {name}, {runtime.device.type}", "Model", "Precision", "Padded, s", "seqrec, s", "Ratio"
    )
    for recipe in ("sasrec", "sasrec+uf"):
        learner = Learner(load_config(recipe, {}), Facts(np.bincount(training.items)), 0, runtime)
        fast, plain = packed_epoch(learner, training), padded_epoch(learner, training, budget)
        table.row(recipe, learner.dtype, plain, fast, plain / fast)


if __name__ == "__main__":
    whole = synthetic.histories(**synthetic.BEAUTY_SHAPE)
    compare("a synthetic log of Beauty's size", whole.head(whole.lengths - 2))
