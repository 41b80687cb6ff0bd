"""Whether a run beats the yardsticks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqrec.evaluation.evaluator import served_scope
from seqrec.evaluation.outcomes import Outcomes
from seqrec.evaluation.statistics import ALPHA, Estimate, difference, estimate
from seqrec.inference.run import Run
from seqrec.report import budget, yardsticks
from seqrec.report.comparison import judged
from seqrec.report.scores import main_metric
from seqrec.report.yardsticks import Yardstick

PHRASES = {"better": "beats", "unclear": "is not clearly different from", "worse": "is worse than"}


@dataclass(frozen=True)
class Contest:
    rival: Yardstick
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
    """One for each yardstick. For ranking, in the order of their scores on validation, the best first."""
    left_out: list[str]
    """The recipes that would have taken too long."""
    discovery: Contest | None = None
    """Where lists repeat a user's items: the contest with the strongest yardstick on the others alone."""

    @property
    def deciding(self) -> list[Contest]:
        """Both for ratings. Otherwise the strongest, and the first other that wins although that does not."""
        if self.metric == "rmse":
            return self.contests
        lost = [contest for contest in self.contests if contest.result["verdict"] == "worse"]
        return self.contests[:1] + [contest for contest in lost[:1] if contest is not self.contests[0]]

    @property
    def tone(self) -> str:
        """The worst of their results."""
        return max((contest.result["verdict"] for contest in self.deciding), key=list(PHRASES).index)

    @property
    def headline(self) -> str:
        (one, first), *rest = ((PHRASES[c.result["verdict"]], c.rival.name) for c in self.deciding)
        if self.metric != "rmse":
            first += f", the strongest of {len(self.contests)} simple rules"
        if not rest:
            return f"{self.model} {one} {first}"
        other, second = rest[0]
        if one == other:
            both, link = ("either", "or") if self.tone == "unclear" else ("both", "and")
            return f"{self.model} {one} {both} {first} {link} {second}"
        link = "but" if PHRASES["better"] in (one, other) else "and"
        return f"{self.model} {one} {first}, {link} {other} {second}"


def verdict_of(run: Run, outcomes: Outcomes) -> Verdict:
    """The run and each yardstick play in the scope that validation chose for them."""
    metric, scope = main_metric(run), served_scope(run.metrics["validation"])
    left_out: list[str] = []
    if metric == "rmse":
        rivals = list(yardsticks.for_ratings(run.dataset))
        pairs = [(scope, rival, scope) for rival in rivals]
    else:
        rivals, left_out = yardsticks.for_ranking(run.dataset, budget.allowance(run.metrics, run.dataset))
        rivals.sort(key=lambda rival: -rival.validation[rival.scope])
        pairs = [(scope, rival, rival.scope) for rival in rivals]
        if scope == "all":
            pairs.append(("unseen", max(rivals, key=lambda rival: rival.validation["unseen"]), "unseen"))
    sample = outcomes.take(np.isin(outcomes.columns["user"], rivals[0].outcomes.columns["user"]))
    scores = [
        ([sample.per_user(ours, metric)], [rival.outcomes.per_user(theirs, metric)])
        for ours, rival, theirs in pairs
    ]
    results = judged([difference(*pair) for pair in scores], [metric] * len(pairs), ALPHA)
    contests = [
        Contest(rival, ours, theirs, estimate(pair[0]), estimate(pair[1]), result)
        for (ours, rival, theirs), pair, result in zip(pairs, scores, results, strict=True)
    ]
    contests, discovery = contests[: len(rivals)], contests[len(rivals) :]
    return Verdict(run.metrics["model"], metric, len(sample.sizes), contests, left_out, *discovery)
