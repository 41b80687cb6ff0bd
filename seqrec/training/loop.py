"""The training loop: epochs, validation, early stopping and checkpoints, on any runtime."""

import copy
import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from seqrec.data.dataset import Dataset
from seqrec.data.epochs import Dealer, PrefixDealer, batches, pools
from seqrec.data.windows import Windows
from seqrec.devices import keep_freed_memory
from seqrec.models.base import Model
from seqrec.progress import Advance
from seqrec.training.checkpoint import Position, restore_checkpoint, save_checkpoint
from seqrec.training.learner import Learner
from seqrec.training.tally import Tally
from seqrec.training.validation import Validation

REPORT_SECONDS = 1.0


@dataclass(frozen=True)
class Fitted:
    model: Model
    """With the weights of the best epoch on validation; after a refit, of the last."""
    position: Position
    resumed_from_step: int = 0


def fit(learner: Learner, dataset: Dataset, checkpoint: Path, refit_epochs: int | None = None) -> Fitted:
    """Train one stage, or continue from `checkpoint`.

    Without `refit_epochs` it trains on the training part until validation stops it, and never reads
    the test part. With them, it trains that long on all events.
    """
    keep_freed_memory()
    runtime, train, averaged = learner.runtime, learner.stage.train, learner.average.model
    refit = refit_epochs is not None
    best = averaged if refit else copy.deepcopy(averaged)
    state = nn.ModuleDict({"learner": learner} | ({} if refit else {"best": best}))
    position = restore_checkpoint(checkpoint, state) if checkpoint.exists() else Position()
    resumed_from_step = position.steps
    if position.epochs:
        runtime.report(f"Resuming after epoch {len(position.epochs)}")

    validation = (
        None if refit else Validation(averaged, learner.facts, dataset, train.validation_users, runtime)
    )
    dealer = dealer_of(learner, held_out_too=refit)
    numbers = range(len(position.epochs) + 1, (refit_epochs or train.epochs) + 1)
    for epoch, epoch_batches in zip(numbers, epochs(learner, dealer, dataset, numbers), strict=True):
        if epoch - 1 - position.best_epoch >= train.patience:
            break
        record = train_epoch(learner, epoch_batches, position, dataset.targets(dealer.first_target, refit))
        position.epochs.append(record)
        line = f"epoch {epoch:3}  loss {record['loss']:.4f}  {record['seconds']:.1f} s"
        if validation is None:
            position.best_epoch = epoch
        else:
            record["validation"] = validation.scores()
            position.best_epoch = validation.best_epoch(
                [earlier["validation"] for earlier in position.epochs]
            )
            line += f"  validation {validation.metric} {record['validation'][validation.metric]:.4f}"
            if position.best_epoch == epoch:
                best.load_state_dict(averaged.state_dict())
                line += "  best"
        if runtime.rank == 0:
            save_checkpoint(checkpoint, state, position)
        runtime.report(line)
    return Fitted(best, position, resumed_from_step)


def dealer_of(learner: Learner, held_out_too: bool = False) -> Dealer:
    train, model = learner.stage.train, learner.network.model
    kind = PrefixDealer if train.batching == "prefixes" else Dealer
    context = int(train.context * model.window)
    return kind(
        model.window, context, train.batch_targets, train.batch_users, model.first_target, held_out_too
    )


def epochs(learner: Learner, dealer: Dealer, dataset: Dataset, numbers: range) -> Iterator[Iterator[Windows]]:
    """The global batches of each epoch. One feed spans the epochs, so that it can read ahead of them."""
    shards, seed = dataset.shards, learner.seed
    feed = learner.runtime.feed(dealer, (pool for epoch in numbers for pool in pools(shards, seed, epoch)))
    for epoch in numbers:
        dealt = itertools.islice(feed, len(pools(shards, seed, epoch)))
        yield itertools.chain.from_iterable(map(batches, dealt))


def train_epoch(
    learner: Learner, epoch_batches: Iterable[Windows], position: Position, total: int
) -> dict[str, Any]:
    runtime, epoch = learner.runtime, len(position.epochs) + 1
    torch.manual_seed(np.random.SeedSequence([learner.seed, epoch, runtime.rank]).generate_state(1)[0])
    tally, targets = Tally(), 0
    started = reported = time.perf_counter()
    for batch in epoch_batches:
        position.steps += 1
        tally.add(learner.step(batch, position.steps, epoch))
        targets += int(batch.sizes.sum())
        if time.perf_counter() - reported > REPORT_SECONDS:
            tally.check(epoch)
            runtime.report(Advance(epoch, targets, total))
            reported = time.perf_counter()
    learner.average.flush(learner.network.model, position.steps)
    tally.check(epoch)
    loss, terms = tally.means(runtime)
    return {"seconds": time.perf_counter() - started, "targets": targets, "loss": loss, "terms": terms}
