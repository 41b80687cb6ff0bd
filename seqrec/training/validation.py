"""What early stopping looks at: NDCG@20, or the frozen RMSE."""

from seqrec.config import TrainConfig
from seqrec.data.dataset import Dataset
from seqrec.data.facts import Facts
from seqrec.evaluation.evaluator import evaluate, measure_of
from seqrec.evaluation.held_out import held_out
from seqrec.models.base import Model
from seqrec.runtime import Runtime
from seqrec.serving.ranker import Ranker


class Validation:
    def __init__(
        self, model: Model, facts: Facts, dataset: Dataset, train: TrainConfig, runtime: Runtime
    ) -> None:
        self.ranker, self.runtime = Ranker(model, facts.counts, facts.features), runtime
        # Results under user-fraction are usually given without seen items, unless users repeat them.
        both = train.watch == "served" or dataset.manifest["split"]["name"] == "user-fraction"
        self.measure = measure_of(self.ranker, dataset, scopes=("all", "unseen") if both else ("all",))
        self.users = list(held_out(dataset, "validation", runtime, limit=train.validation_users))
        self.metric = "rmse" if model.scale else "ndcg@20"

    def scores(self) -> dict[str, float]:
        metrics = evaluate(self.ranker, self.users, self.measure, self.runtime).metrics
        if self.metric == "rmse":
            return {"rmse": metrics["frozen"]["rmse"], "rolling_rmse": metrics["rolling"]["rmse"]}
        better = max(metrics.values(), key=lambda scope: scope[self.metric])
        return {name: better[name] for name in ("hr@10", "ndcg@10", self.metric)}

    def best_epoch(self, history: list[dict[str, float]]) -> int:
        """The first epoch, counted from 1, with the best score."""
        values = [scores[self.metric] for scores in history]
        return 1 + values.index(min(values) if self.metric == "rmse" else max(values))
