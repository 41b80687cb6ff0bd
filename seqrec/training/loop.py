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

from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.data.epochs import Dealer, PrefixDealer, batches, pools
from seqrec.data.windows import Windows
from seqrec.devices import keep_freed_memory
from seqrec.evaluation.evaluator import evaluate, held_out
from seqrec.models.base import Model
from seqrec.progress import Advance
from seqrec.runtime import Runtime
from seqrec.serving.ranker import Ranker
from seqrec.training.checkpoint import Position, restore_checkpoint, save_checkpoint
from seqrec.training.learner import Learner
from seqrec.training.tally import Tally

STOPPING_METRIC = "ndcg@20"
REPORT_SECONDS = 0.5


@dataclass(frozen=True)
class Fitted:
    model: Model
    """With the weights of the best epoch on validation."""
    position: Position
    resumed_from_step: int = 0


def fit(config: Config, dataset: Dataset, runtime: Runtime, checkpoint: Path) -> Fitted:
    """Train, or continue from `checkpoint`. The test part is never read."""
    counts = dataset.item_counts()
    if config.objectives.next_item is None:
        return Fitted(config.model.build(torch.tensor(counts)).to(runtime.device), Position())

    keep_freed_memory()
    learner = Learner(config, counts, runtime)
    ranker = Ranker(learner.average.model, torch.tensor(counts))
    best = copy.deepcopy(ranker.model)
    state = nn.ModuleDict({"learner": learner, "best": best})
    position = restore_checkpoint(checkpoint, state) if checkpoint.exists() else Position()
    resumed_from_step = position.steps
    runtime.report(_describe(learner, position))

    validation = list(held_out(dataset, "validation", runtime, limit=config.train.validation_users))
    numbers = range(len(position.epochs) + 1, config.train.epochs + 1)
    for epoch, epoch_batches in zip(
        numbers, epochs(config, best.window, dataset, runtime, numbers), strict=True
    ):
        if epoch - 1 - position.best_epoch >= config.train.patience:
            break
        record = train_epoch(learner, epoch_batches, position, dataset.manifest["split"]["training_targets"])
        metrics = evaluate(ranker, validation, runtime, ("all",)).metrics["all"]
        record["validation"] = {name: metrics[name] for name in ("hr@10", "ndcg@10", STOPPING_METRIC)}
        scores = [earlier["validation"][STOPPING_METRIC] for earlier in position.epochs]
        position.epochs.append(record)
        if metrics[STOPPING_METRIC] > max(scores, default=-1):
            position.best_epoch = epoch
            best.load_state_dict(ranker.model.state_dict())
        if runtime.rank == 0:
            save_checkpoint(checkpoint, state, position)
        runtime.report(
            f"epoch {epoch:3}  loss {record['loss']:.4f}  validation NDCG@20 {metrics[STOPPING_METRIC]:.4f}"
            f"  {record['seconds']:.1f} s{'  best' if position.best_epoch == epoch else ''}"
        )
    return Fitted(best, position, resumed_from_step)


def dealer_of(config: Config, window: int) -> Dealer:
    train = config.train
    kind = PrefixDealer if train.batching == "prefixes" else Dealer
    return kind(window, int(train.context * window), train.batch_targets, train.batch_users)


def epochs(
    config: Config, window: int, dataset: Dataset, runtime: Runtime, numbers: range
) -> Iterator[Iterator[Windows]]:
    """The global batches of each epoch. One feed spans the epochs, so that it can read ahead of them."""
    dealer = dealer_of(config, window)
    feed = runtime.feed(
        dealer, (pool for epoch in numbers for pool in pools(dataset.shards, config.seed, epoch))
    )
    for epoch in numbers:
        dealt = itertools.islice(feed, len(pools(dataset.shards, config.seed, epoch)))
        yield itertools.chain.from_iterable(map(batches, dealt))


def train_epoch(
    learner: Learner, epoch_batches: Iterable[Windows], position: Position, total: int
) -> dict[str, Any]:
    runtime, epoch = learner.runtime, len(position.epochs) + 1
    torch.manual_seed(np.random.SeedSequence([learner.config.seed, epoch, runtime.rank]).generate_state(1)[0])
    tally, targets = Tally(), 0
    started = reported = time.perf_counter()
    for batch in epoch_batches:
        position.steps += 1
        tally.add(learner.step(batch, position.steps))
        targets += int(batch.sizes.sum())
        if time.perf_counter() - reported > REPORT_SECONDS:
            tally.check(epoch)
            runtime.report(Advance(epoch, targets, total))
            reported = time.perf_counter()
    learner.average.flush(learner.network.model, position.steps)
    tally.check(epoch)
    loss, terms = tally.means(runtime)
    return {"seconds": time.perf_counter() - started, "targets": targets, "loss": loss, "terms": terms}


def _describe(learner: Learner, position: Position) -> str:
    runtime, catalogue = learner.runtime, len(learner.network.model.items)
    start = f"Resuming after epoch {len(position.epochs)}:" if position.epochs else "Training"
    place = f"{runtime.world} Ray worker(s)" if runtime.name == "ray" else "this process"
    softmax = f"full softmax over {catalogue:,} items"
    if learner.sampler:
        softmax = f"sampled softmax ({learner.sampler.size:,} of {catalogue:,} items) with sparse updates"
    precision = "bf16" if learner.dtype == torch.bfloat16 else "fp32"
    return f"{start} {learner.config.recipe} in {place} on {runtime.device.type}, {precision}, {softmax}"
