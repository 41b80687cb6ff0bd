"""What early stopping looks at: NDCG@20, or the frozen RMSE."""

from dataclasses import replace
from functools import cached_property

import torch

from seqrec.config import TrainConfig
from seqrec.data.dataset import Dataset
from seqrec.data.facts import Facts
from seqrec.evaluation.evaluator import evaluate, measure_of
from seqrec.evaluation.held_out import held_out
from seqrec.evaluation.ranking import SCOPES
from seqrec.models.base import Model
from seqrec.models.counting.popular import Popular
from seqrec.ranking.ranker import Ranker
from seqrec.runtime import Runtime

CLEAR_LEAD = 1.5
"""A ranker with less than this many times the score of the most popular items may have learned only those."""


def watched_scopes(train: TrainConfig, dataset: Dataset) -> tuple[str, ...]:
    """The better of them counts."""
    if train.seen != "auto":
        return tuple(scope for scope, seen in SCOPES.items() if seen == train.seen)
    # Results under user-fraction are usually given without seen items, unless users repeat them.
    both = train.watch == "served" or dataset.manifest.split.name == "user-fraction"
    return tuple(SCOPES) if both else ("all",)


class Validation:
    def __init__(
        self, model: Model, facts: Facts, dataset: Dataset, train: TrainConfig, runtime: Runtime
    ) -> None:
        self.ranker, self.runtime = Ranker(model, facts.counts, facts.features), runtime
        self.facts = facts
        self.measure = measure_of(self.ranker, dataset, watched_scopes(train, dataset))
        self.users = list(held_out(dataset, "validation", runtime, limit=train.validation_users))
        self.metric = "rmse" if model.scale else "ndcg@20"

    def scores(self) -> dict[str, float]:
        return self._scores(self.ranker)

    def near_popularity(self, scores: dict[str, float]) -> bool:
        """All workers must ask together."""
        return self.metric != "rmse" and scores[self.metric] < CLEAR_LEAD * self._popular

    @cached_property
    def _popular(self) -> float:
        model = Popular(torch.tensor(self.facts.audience)).to(self.runtime.device)
        return self._scores(replace(self.ranker, model=model))[self.metric]

    def _scores(self, ranker: Ranker) -> dict[str, float]:
        metrics = evaluate(ranker, self.users, self.measure, self.runtime).metrics
        if self.metric == "rmse":
            return {"rmse": metrics["frozen"]["rmse"], "rolling_rmse": metrics["rolling"]["rmse"]}
        better = max(metrics.values(), key=lambda scope: scope[self.metric])
        return {name: better[name] for name in ("hr@10", "ndcg@10", self.metric)}

    def best_epoch(self, history: list[dict[str, float]]) -> int:
        """The first epoch, counted from 1, with the best score."""
        values = [scores[self.metric] for scores in history]
        return 1 + values.index(min(values) if self.metric == "rmse" else max(values))
