"""Which of a user's events happened together. docs/data.md states the rules."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.data.histories import EVENT_COLUMNS, SECOND
from seqrec.ingest.partitions import Partitions
from seqrec.ingest.readers.source import Source
from seqrec.ingest.sequences import NO_ORDER, Sequences, changes

SORTED_SHARE = 0.95
"""Of neighbours in a tie. Where so many follow their ids, the order of the file says nothing."""
_DAY = 86_400 * SECOND


@dataclass(frozen=True)
class Baskets:
    by_order: bool = False
    by_time: bool = False
    """With both, the time groups the events that have no order id."""

    def __bool__(self) -> bool:
        """Whether any basket may have several events."""
        return self.by_order or self.by_time

    def starts(self, part: Sequences) -> np.ndarray:
        """Marks the first event of each basket."""
        marks = changes(part.lists["timestamps"]) if self.by_time else np.ones(len(part), bool)
        if self.by_order:
            orders = part.lists["orders"]
            marks = changes(orders) | (marks & (orders == NO_ORDER))
        marks[part.offsets[:-1]] = True
        return marks

    def finished(self, part: Sequences) -> Sequences:
        """With the event columns that a dataset stores, and no others."""
        lists = {name: values for name, values in part.lists.items() if name in EVENT_COLUMNS}
        if self:
            numbers = np.cumsum(self.starts(part), dtype=np.int32)
            firsts = numbers[part.offsets[:-1]]
            lists["baskets"] = numbers - part.each_event(firsts)
        return replace(part, lists=lists)


def ties_of(source: Source) -> str:
    """The value of `--ties`, before the events are looked at."""
    return source.reading.options.ties or ("ordered" if "tiebreak" in source.columns else "together")


def choose_baskets(
    partitions: Partitions, source: Source, item_ids: pa.Array
) -> tuple[Baskets, dict[str, int]]:
    """With what was guessed, and for how many events."""
    ordered, timed = "basket" in source.columns, "time" in source.columns and ties_of(source) == "together"
    if not (ordered or timed):
        return Baskets(), {}
    counts, clocks = Counter[str](), set[int]()
    for part_counts, part_clocks in partitions.map(partial(_survey, ordered, timed)):
        counts.update(part_counts)
        clocks |= part_clocks
    if counts["sharing an order"]:
        return Baskets(True, timed), {}
    guessed = {"order_ids_unused": counts["events"]} if ordered else {}
    # A local midnight is one of two times of day in UTC. Only purchases have quantities.
    clicks = len(clocks) <= 2 and "quantity" not in source.columns and not source.reading.options.ties
    if clicks and 2 * counts["users of one time"] > counts["users"] and not _sorted(partitions, item_ids):
        return Baskets(), guessed | {"ties_ordered": counts["tied"]}
    return Baskets(by_time=counts["tied"] > 0), guessed


def _survey(ordered: bool, timed: bool, part: Sequences) -> tuple[dict[str, int], set[int]]:
    """Counts, in which `users` have several events; and up to three of the times of day."""
    counts, clocks = dict[str, Any](events=len(part)), set[int]()
    if ordered:
        counts["sharing an order"] = (~Baskets(by_order=True).starts(part)).sum()
    if timed:
        starts, several = Baskets(by_time=True).starts(part), part.lengths > 1
        counts |= {"tied": (~starts).sum(), "users": several.sum()}
        counts["users of one time"] = (several & (part.count(starts) == 1)).sum()
        clocks = set(pc.unique(part.lists["timestamps"] % _DAY)[:3].to_pylist())
    return {name: int(count) for name, count in counts.items()}, clocks


def _sorted(partitions: Partitions, item_ids: pa.Array) -> bool:
    """Whether the ties are sorted by item, as text or as numbers, in either direction."""
    as_numbers = pc.utf8_lpad(item_ids, pc.max(pc.utf8_length(item_ids)).as_py(), " ")
    ranks = np.stack([pc.rank(ids).to_numpy().astype(np.int64) for ids in (item_ids, as_numbers)])

    def steps(part: Sequences) -> np.ndarray:
        tied = ~Baskets(by_time=True).starts(part)[1:]
        rises = np.diff(ranks[:, part.items])[:, tied]
        return np.concatenate([(rises > 0).sum(1), (rises < 0).sum(1)])

    counts = np.sum(list(partitions.map(steps)), axis=0)
    return bool(counts.max() > SORTED_SHARE * counts.sum() / len(ranks))
