"""Whether a newly trained model should replace the published one."""

from typing import Any, Literal

import numpy as np

from seqrec.artifacts.bundle import Bundle
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.evaluation.evaluator import score
from seqrec.evaluation.ranking import SCOPES
from seqrec.evaluation.statistics import difference
from seqrec.inference.run import Run
from seqrec.ranking.ranker import Seen
from seqrec.training.models import bundle_of


def judge(
    published: Run,
    candidate: Run,
    config: Config,
    rule: Literal["better", "significant"],
) -> dict[str, Any]:
    """Score both on the test part of the candidate's dataset, which neither may have been trained on.

    The verdict's `outcome` is "published", "kept", or "rejected" for a candidate that is clearly worse.
    """
    dataset, held_out = candidate.dataset, candidate.held_out_bundle
    metric, sign = ("rmse", -1) if config.task == "rating" else ("ndcg@10", 1)
    seen = candidate.bundle.description.seen
    # Without untouched items, the only new ones would be those that the held-out events give away.
    new_items = bool(dataset.manifest.untouched_items)
    as_served = bundle_of(config, dataset, held_out.ranker, seen, new_items)
    old, new = (_per_user(bundle, dataset, metric, seen) for bundle in (published.bundle, as_served))
    change = difference([new], [old])
    gain = sign * change.mean
    outcome = "published" if gain > 0 and (rule == "better" or change.clear()) else "kept"
    if gain < 0 and change.clear():
        outcome = "rejected"
    elif seen != published.bundle.description.seen:  # the user has asked for other lists
        outcome = "published"
    reason = (
        f"{metric} is {new.mean():.4f} against the published model's {old.mean():.4f} on the fresh events "
        f"of {len(old):,} users (difference {change.mean:+.4f}, 95% from {change.low:+.4f} to "
        f"{change.high:+.4f}, p = {change.p:.2g})"
    )
    if outcome == "published" and candidate.metrics["refit"]:
        # The refit has trained on these very events, so only damage can leave it clearly behind.
        refitted = difference([_per_user(candidate.bundle, dataset, metric, seen)], [old])
        if sign * refitted.mean < 0 and refitted.clear():
            outcome, reason = "rejected", f"{reason}, but its refit differs by {refitted.mean:+.4f}"
    figures = {"published": old.mean(), "candidate": new.mean(), "low": change.low, "high": change.high}
    gate = {"metric": metric, "users": len(old), "p": change.p} | {k: float(v) for k, v in figures.items()}
    return {"outcome": outcome, "reason": reason, "gate": gate}


def _per_user(bundle: Bundle, dataset: Dataset, metric: str, seen: Seen) -> np.ndarray:
    """As lists are served: with seen items or without, and from a user's latest history."""
    scopes = {way: scope for scope, way in SCOPES.items()}
    scope = "rolling" if metric == "rmse" else scopes[seen]
    return score(bundle, dataset, "test").per_user(scope, metric)
