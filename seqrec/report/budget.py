"""Which yardsticks a report can afford. Work is estimated from sizes, never timed, so pages repeat."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.data.facts import Facts
from seqrec.data.shards import read_training
from seqrec.evaluation.held_out import HeldOut
from seqrec.models.counting.audience import latest_events
from seqrec.models.counting.config import CountingConfig, Sizes
from seqrec.models.counting.profiles import WIDTH
from seqrec.training.choosing import lists_of, open_settings

SHARE = 0.1
"""Of the job's work."""
EVENT_SECONDS, TARGET_SECONDS = 1e-5, 3e-5
"""On one core: to prepare and score an event, and to train on a target once."""
TRIES, TRY_SECONDS = 3, 0.01
"""The usual number of further values tried of an open setting, and what each costs on the smallest log."""


def allowance(metrics: Mapping[str, Any], dataset: Dataset) -> float:
    """In seconds."""
    targets = 0
    for stage in filter(None, (metrics, metrics.get("pretrain"))):
        again = stage["epochs"][: stage["best_epoch"]] if metrics["refit"] else []
        targets += sum(epoch["targets"] for epoch in stage["epochs"] + again)
    return SHARE * (EVENT_SECONDS * dataset.manifest.events + TARGET_SECONDS * targets)


def sizes_of(dataset: Dataset, facts: Facts) -> Sizes:
    """Users are stored in hash order, so one shard is a fair sample."""
    sample, events = read_training(dataset.shards[:1]), dataset.manifest.split.train_events
    own = np.minimum(latest_events(sample).lengths, WIDTH)
    scale, pairs = events / max(len(sample.items), 1), max(int(own.sum()), 1)
    return Sizes(
        events=events,
        items=len(facts.counts),
        pairs=scale * pairs,
        together=scale * (own @ own),
        history=pairs / max(int(np.count_nonzero(own)), 1),
        basket=max(len(sample.items), 1) / max(int(sample.opens_basket.sum()), 1),
        audience=np.square(facts.audience, dtype=float).sum() / max(facts.audience.sum(), 1),
    )


def seconds_of(config: Config, sizes: Sizes, validation: list[HeldOut], test: list[HeldOut]) -> float:
    """To choose a counting model's settings on some users, and to score it on others."""
    model = config.model
    names = {name for name, values in open_settings(config, validation).items() if values}
    assert isinstance(model, CountingConfig)
    fits, tries = 1 + TRIES * len(names.difference(model.unfitted)), 1 + TRIES * len(names)
    lists = tries * lists_of(validation) + lists_of(test)
    return fits * model.fit_seconds(sizes) + lists * model.list_seconds(sizes) + tries * TRY_SECONDS
