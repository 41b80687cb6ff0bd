"""A ranker's metrics from other sides: for each list, for repeats, and for what is new to a user."""

from collections import Counter
from typing import Any

import numpy as np

from seqrec.evaluation.outcomes import Outcomes
from seqrec.evaluation.ranking import NAMES, SCOPES, RankingMeasure


class Apart:
    """Adds up the outcomes of one group of users after another."""

    def __init__(self) -> None:
        self.sums: dict[str, np.ndarray] = {}
        self.units, self.events = Counter[str](), Counter[str]()

    def add(self, outcomes: Outcomes) -> None:
        repeats = outcomes.columns["repeat"]
        for name, part, values in [
            ("per_event", outcomes, Outcomes.per_list),
            ("repeats", outcomes.take(repeats), Outcomes.per_user),
            ("discoveries", outcomes.take(~repeats), Outcomes.per_user),
        ]:
            if len(part):
                sums = np.array([[values(part, scope, metric).sum() for metric in NAMES] for scope in SCOPES])
                self.sums[name] = self.sums.get(name, 0) + sums
                self.units[name] += len(values(part, "all", NAMES[0]))
                self.events[name] += len(part)

    def metrics(self) -> dict[str, Any]:
        return {
            name: {"events": self.events[name], **RankingMeasure(False).metrics(sums, self.units[name])}
            for name, sums in sorted(self.sums.items())
        }
