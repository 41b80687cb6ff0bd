"""Squared errors, Σ w·(r − r̂)², and what the other losses on ratings build on."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.models.config import ModelConfig
from seqrec.models.layers.ratings import ratings_in
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.config import ObjectiveConfig


class SquaredErrorConfig(ObjectiveConfig):
    """S2PNM's loss: on ratings, or on 1 for the next item and 0 for sampled ones."""

    kind = "squared_error"
    tasks = ("ranking", "rating")
    main = True
    dot_product = False

    negatives: PositiveInt = 256
    """Ranking: items drawn uniformly at each step, and shared by its targets."""
    negative_weight: PositiveFloat = 0.1
    """Ranking: the w of each of them, against 1 for the next item."""

    def check(self, model: ModelConfig) -> None:
        if model.reads_item_ratings:
            raise ValueError(
                f"{model.kind} would read the ratings that it is to predict; use its recipe's objectives"
            )

    def build(self, model: Model, facts: Facts) -> Objective:
        return SquaredError(self)


class SquaredError(Objective):
    def __init__(self, config: SquaredErrorConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, step: Step) -> dict[str, Term]:
        predicted = step.model.score_pairs(step.states, step.next_items)
        if step.model.scale is None:
            loss = (1 - predicted).square().sum() + self.config.negative_weight * self._negatives(step)
        else:
            loss = squared_errors(predicted, target_ratings(step)).sum()
        return {"squared_error": Term(loss, step.targets)}

    def _negatives(self, step: Step) -> torch.Tensor:
        rng = np.random.default_rng([*step.seed, 1])
        items = rng.integers(len(step.model.items), size=self.config.negatives)
        scores = step.model.score_sets(step.states, items[None]).float()
        is_next = step.tensor(step.next_items)[:, None] == step.tensor(items)
        return scores.masked_fill(is_next, 0).square().sum()


class TailoredConfig(ObjectiveConfig):
    """The base of the rating losses that fit particular models only."""

    tasks = ("rating",)
    main = True
    models: ClassVar[tuple[str, ...]]

    def check(self, model: ModelConfig) -> None:
        if model.kind not in self.models:
            raise ValueError(f"objectives.{self.kind} is only for the {' or '.join(self.models)} model")


class WholeHistoryErrorConfig(TailoredConfig):
    """SVD++'s loss: a rating is predicted from all the items of its user's training part."""

    kind = "whole_history_error"
    models = ("svdpp", "timesvdpp")  # they read no ratings

    def build(self, model: Model, facts: Facts) -> Objective:
        return WholeHistoryError()


class WholeHistoryError(Objective):
    def forward(self, step: Step) -> dict[str, Term]:
        model, share = step.model, step.share
        whole = Batch.whole(share.histories.take(share.owners))
        owners = np.repeat(np.arange(len(share)), share.sizes)
        if model.reads_query_time:
            times = share.histories.times[share.events]
            states = model.encode(replace(whole.take(owners), query_times=times))
        else:
            states = model.encode(whole).index_select(0, step.tensor(owners))
        errors = squared_errors(model.score_pairs(states, step.next_items), target_ratings(step))
        return {"squared_error": Term(errors.sum(), step.targets)}


def target_ratings(step: Step) -> np.ndarray:
    """Those of this worker's share."""
    return ratings_in(step.share.histories)[step.share.events]


def squared_errors(predicted: torch.Tensor, ratings: np.ndarray) -> torch.Tensor:
    """An unrated event has no error. It is counted all the same, as the penalty counts it."""
    both = np.stack([np.nan_to_num(ratings), ~np.isnan(ratings)])
    wanted, counted = upload(both, predicted.device, np.float32)
    return counted * (wanted - predicted).square()
