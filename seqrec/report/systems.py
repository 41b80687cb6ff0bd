"""Runs that differ only in their seed are one system."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from seqrec.inference.run import Run
from seqrec.report.scores import config_of

COUNTING = ("popular", "recentpopular", "repeat", "transitions")


@dataclass(frozen=True)
class System:
    name: str
    runs: list[Run]

    @cached_property
    def steady(self) -> bool:
        """Whether its model draws no random numbers, and so is the same for every seed."""
        return config_of(self.runs[0])["model"]["kind"] in COUNTING


def systems_of(runs: Sequence[Run]) -> list[System]:
    """In order of first mention. If all the runs are of one system, each stands for itself.

    A seed that comes again starts another system: as a copy, it would make the noise look smaller.
    """
    groups, mentions = defaultdict[tuple[str, int], list[Run]](list), Counter[tuple[str, int]]()
    for run in runs:
        settings = config_of(run)
        seed, others = settings.pop("seed"), repr(settings)
        groups[others, mentions[others, seed]].append(run)
        mentions[others, seed] += 1
    members = list(groups.values()) if len(groups) > 1 else [[run] for run in runs]
    return list(map(System, _names([group[0] for group in members]), members))


def _names(runs: list[Run]) -> list[str]:
    """The recipes, if these tell the runs apart; or else the folders, without what they have in common."""
    recipes = [run.metrics["model"] for run in runs]
    if len(set(recipes)) == len(runs):
        return recipes
    paths = [str(run.path).split("/") for run in runs]
    shared = 0
    while len({path[shared] for path in paths}) == 1 and shared + 1 < min(map(len, paths)):
        shared += 1
    return ["/".join(path[shared:]) for path in paths]
