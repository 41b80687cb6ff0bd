"""Whether a run beats the yardsticks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqrec.evaluation.evaluator import served_scope
from seqrec.evaluation.outcomes import Outcomes
from seqrec.evaluation.statistics import ALPHA, Estimate, difference, estimate
from seqrec.inference.run import Run
from seqrec.report import yardsticks
from seqrec.report.comparison import judged
from seqrec.report.scores import main_metric

PHRASES = {"better": "beats", "unclear": "is not clearly different from", "worse": "is worse than"}


@dataclass(frozen=True)
class Contest:
    rival: str
    scope: str
    rival_scope: str
    ours: Estimate
    theirs: Estimate
    result: dict[str, Any]
    """The difference, its interval, its p-values and the verdict."""


@dataclass(frozen=True)
class Verdict:
    model: str
    metric: str
    users: int
    contests: list[Contest]
    """One for each yardstick."""
    discovery: Contest | None = None
    """Where lists repeat a user's items: the contest with popularity on the other items alone."""

    @property
    def tone(self) -> str:
        """The worst of the results."""
        return max((contest.result["verdict"] for contest in self.contests), key=list(PHRASES).index)

    @property
    def headline(self) -> str:
        first, second = self.contests
        one, other = (PHRASES[contest.result["verdict"]] for contest in self.contests)
        if one == other:
            both, link = ("either", "or") if self.tone == "unclear" else ("both", "and")
            return f"{self.model} {one} {both} {first.rival} {link} {second.rival}"
        link = "but" if PHRASES["better"] in (one, other) else "and"
        return f"{self.model} {one} {first.rival}, {link} {other} {second.rival}"


def verdict_of(run: Run, outcomes: Outcomes) -> Verdict:
    """The run plays in the scope that validation chose for it, and a yardstick in its best on test."""
    metric, scope = main_metric(run), served_scope(run.metrics["validation"])
    if metric == "rmse":
        pairs = [(scope, rival, scope) for rival in yardsticks.for_ratings(run.dataset)]
    else:
        popular, repeat = yardsticks.for_ranking(run.dataset)
        best = max(("unseen", "all"), key=lambda way: popular.outcomes.per_user(way, metric).mean())
        pairs = [(scope, popular, best), (scope, repeat, "all")]
        if scope == "all":
            pairs.append(("unseen", popular, "unseen"))
    sample = outcomes.take(np.isin(outcomes.columns["user"], pairs[0][1].outcomes.columns["user"]))
    scores = [
        ([sample.per_user(ours, metric)], [rival.outcomes.per_user(theirs, metric)])
        for ours, rival, theirs in pairs
    ]
    results = judged([difference(*pair) for pair in scores], [metric] * len(pairs), ALPHA)
    contests = [
        Contest(rival.name, ours, theirs, estimate(pair[0]), estimate(pair[1]), result)
        for (ours, rival, theirs), pair, result in zip(pairs, scores, results, strict=True)
    ]
    return Verdict(run.metrics["model"], metric, len(sample.sizes), contests[:2], *contests[2:])
