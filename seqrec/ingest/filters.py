"""The filters that need a user's events in order. Those that judge a row alone are in events.py."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np

from seqrec.data.histories import pair_keys
from seqrec.errors import SeqrecError
from seqrec.ingest.log import Loaded
from seqrec.ingest.options import PrepareOptions
from seqrec.ingest.partitions import Marker, Partitions
from seqrec.ingest.sequences import Sequences, changes


def apply_filters(loaded: Loaded, options: PrepareOptions) -> tuple[Partitions, dict[str, int]]:
    """What remains, and how many events each option dropped."""
    partitions, events, dropped = loaded.partitions, loaded.events, Counter[str]()
    for option, marker in _markers(options):
        partitions = partitions.keep(marker)
        if not (left := sum(partitions.map(len))):
            raise SeqrecError(f"none of the {events:,} events remains after --{option}; check its value")
        dropped[option], events = events - left, left
    if max(options.min_user_events, options.min_item_events) > 1:
        items, core_dropped = _core_items(partitions, len(loaded.item_ids), events, options)
        if core_dropped.total():
            partitions = partitions.keep(partial(_in_core, items, options.min_user_events))
        dropped += core_dropped
    return partitions, dict(+dropped)


def _markers(options: PrepareOptions) -> Iterator[tuple[str, Marker]]:
    since, until = (time and microseconds(time) for time in (options.since, options.until))
    if since is not None:
        yield "since", lambda part: part.lists["timestamps"] >= since
    if until is not None:
        yield "until", lambda part: part.lists["timestamps"] < until
    if options.drop_duplicates:
        yield (
            "drop_duplicates",
            lambda part: _firsts(_keys(part, part.lists.get("moments", part.owners))),
        )
    if options.drop_repeats:
        marks = changes if options.drop_repeats == "consecutive" else _firsts
        yield "drop_repeats", lambda part: marks(_keys(part, part.owners))


def _keys(part: Sequences, groups: np.ndarray) -> np.ndarray:
    """Equal for an item's events in a group, but a purchase is no copy of the view before it."""
    return 2 * pair_keys(groups, part.items) + part.targets


def microseconds(time: datetime) -> int:
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def _firsts(values: np.ndarray) -> np.ndarray:
    marks = np.zeros(len(values), bool)
    marks[np.unique(values, return_index=True)[1]] = True
    return marks


def _in_core(items: np.ndarray, min_user_events: int, part: Sequences) -> np.ndarray:
    """Marks the events of those items, for the users who have enough of them."""
    marks = items[part.items]
    return marks & part.each_event(part.count(marks) >= min_user_events)


def _core_items(
    partitions: Partitions, items: int, events: int, options: PrepareOptions
) -> tuple[np.ndarray, Counter[str]]:
    """Drop rare users and rare items in turn until none is left (the iterated k-core), and mark the items."""
    kept, dropped, min_user_events = np.ones(items, bool), Counter[str](), options.min_user_events

    def count(part: Sequences) -> np.ndarray:
        return np.bincount(part.items[_in_core(kept, min_user_events, part)], minlength=items)

    while True:
        counts = sum(partitions.map(count), np.zeros(items, np.int64))
        dropped["min_user_events"] += events - dropped.total() - int(counts.sum())
        kept = counts >= options.min_item_events
        dropped["min_item_events"] += (rare := int(counts[~kept].sum()))
        if not kept.any():
            raise SeqrecError(
                f"none of the {events:,} events remains when users need {min_user_events} events and "
                f"items need {options.min_item_events}; lower --min-user-events or --min-item-events"
            )
        if not rare:
            return kept, dropped
