"""The training loop: epochs, validation, early stopping and checkpoints, on any runtime."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from seqrec.config import TrainConfig
from seqrec.data.dataset import Dataset
from seqrec.data.epochs import Dealer, batches, pools
from seqrec.data.windows import Windows
from seqrec.devices import keep_freed_memory
from seqrec.errors import Diverged
from seqrec.models.base import Model
from seqrec.progress import Advance
from seqrec.training.checkpoint import Position
from seqrec.training.journal import Journal
from seqrec.training.learner import Learner
from seqrec.training.tally import Tally
from seqrec.training.validation import Validation

REPORT_SECONDS = 1.0
SETTLE_STEPS = 16
"""The workers pool their sums, and agree on whether a checkpoint is due, once in so many steps."""
PLATEAU_STEPS = 10_000
"""A ranker that knows only popularity after so many steps is taken to have nothing more to learn."""


@dataclass(frozen=True)
class Pause:
    """When to set a stage aside before it has ended. It goes on from its checkpoint."""

    epoch: float = math.inf
    deadline: float = math.inf
    """By `time.time()`. The epoch under way is finished."""


NEVER = Pause()


@dataclass(frozen=True)
class Fitted:
    model: Model
    """With the weights of the best epoch on validation; after a refit, of the last."""
    position: Position
    resumed_from_step: int = 0
    paused: bool = False


def fit(
    learner: Learner,
    dataset: Dataset,
    journal: Journal,
    refit_epochs: int | None = None,
    pause: Pause = NEVER,
) -> Fitted:
    """Train one stage, or continue from its last checkpoint.

    Without `refit_epochs` it trains on the training part until validation stops it, and never reads
    the test part. With them, it trains that long on all events.
    """
    keep_freed_memory()
    runtime, train, averaged = learner.runtime, learner.stage.train, learner.average.model
    refit = refit_epochs is not None
    best = averaged if refit else copy.deepcopy(averaged)
    state = nn.ModuleDict({"learner": learner} | ({} if refit else {"best": best}))
    position = journal.restore(state)
    resumed_from_step = position.steps

    validation = None if refit else Validation(averaged, learner.facts, dataset, train, runtime)
    dealer, last = learner.dealer(held_out_too=refit), refit_epochs or train.epochs
    numbers, total = range(len(position.epochs) + 1, last + 1), dealer.targets(dataset)
    for epoch, epoch_batches in zip(numbers, epochs(learner, dealer, dataset, numbers), strict=True):
        if validation and position.current is None and _out_of_patience(position, train, validation):
            break
        if epoch > pause.epoch or runtime.agrees(epoch > 1 and time.time() > pause.deadline):
            return Fitted(best, position, resumed_from_step, paused=True)
        torch.manual_seed(np.random.SeedSequence([learner.seed, epoch, runtime.rank]).generate_state(1)[0])
        if position.current is None:
            learner.begin_epoch(epoch, dataset, held_out_too=refit)
        else:
            journal.restore_random_state()
        try:
            record = train_epoch(
                learner, epoch_batches, position, total, lambda: journal.save_if_due(state, position)
            )
            if validation:  # which also notices what the epoch's last step has broken
                record["validation"] = validation.scores()
        except Diverged:  # raised on all workers alike
            if refit or not position.epochs:
                raise
            runtime.report(
                f"Training stopped being finite in epoch {epoch}; keeping epoch {position.best_epoch}"
            )
            position.current = None
            break
        position.epochs.append(record)
        line = f"epoch {epoch:3}  loss {record['loss']:.4f}  {record['seconds']:.1f} s"
        if validation is None:
            position.best_epoch = epoch
        else:
            position.best_epoch = validation.best_epoch(
                [earlier["validation"] for earlier in position.epochs]
            )
            line += f"  validation {validation.metric} {record['validation'][validation.metric]:.4f}"
            if position.best_epoch == epoch:
                best.load_state_dict(averaged.state_dict())
                line += "  best"
        journal.save(state, position, line)
    return Fitted(best, position, resumed_from_step)


def _out_of_patience(position: Position, train: TrainConfig, validation: Validation) -> bool:
    """Many rankers learn popularity first, and stall there for longer than their patience."""
    waited, longest = len(position.epochs) - position.best_epoch, train.patience * train.plateau
    if waited < train.patience:
        return False
    best = position.epochs[position.best_epoch - 1]["validation"]
    if waited >= longest or position.steps >= PLATEAU_STEPS or not validation.near_popularity(best):
        return True
    if waited == train.patience:
        validation.runtime.report(
            f"Not yet clear of popularity, so the model gets {longest} epochs to improve (train.plateau)"
        )
    return False


def epochs(learner: Learner, dealer: Dealer, dataset: Dataset, numbers: range) -> Iterator[Iterator[Windows]]:
    """The global batches of each epoch. One feed spans the epochs, so that it can read ahead of them."""
    shards, seed = dataset.shards, learner.seed
    feed = learner.runtime.feed(dealer, (pool for epoch in numbers for pool in pools(shards, seed, epoch)))
    for epoch in numbers:
        dealt = itertools.islice(feed, len(pools(shards, seed, epoch)))
        yield itertools.chain.from_iterable(map(batches, dealt))


def train_epoch(
    learner: Learner,
    epoch_batches: Iterable[Windows],
    position: Position,
    total: int,
    on_settled: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Train on those of an epoch's batches that `position` has not had, and return the epoch's record."""
    runtime, epoch = learner.runtime, len(position.epochs) + 1
    tally = Tally(**position.current or {})
    learner.average.pending = tally.batches % learner.average.interval
    reported = time.perf_counter()
    started = reported - tally.seconds
    for batch in itertools.islice(epoch_batches, tally.batches, None):
        position.steps += 1
        tally.add(learner.step(batch, position.steps, epoch), int(batch.sizes.sum()))
        if tally.batches % SETTLE_STEPS == 0:
            tally.settle(runtime, epoch)
            tally.seconds = time.perf_counter() - started
            position.current = asdict(tally)
            on_settled()
        if time.perf_counter() - reported > REPORT_SECONDS:
            runtime.report(Advance(epoch, tally.targets, total))
            reported = time.perf_counter()
    learner.average.flush(learner.network.model, position.steps)
    tally.settle(runtime, epoch)
    tally.seconds, position.current = time.perf_counter() - started, None
    return tally.record()
