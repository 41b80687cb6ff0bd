"""What a user should know about a dataset before trusting its metrics. docs/data.md explains the figures."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from seqrec.data.histories import pair_keys
from seqrec.ingest.description import RARE_ITEM_EVENTS
from seqrec.ingest.partitions import Partitions
from seqrec.ingest.sequences import Sequences, changes
from seqrec.ingest.splits import Split

BOT_EVENTS = 1000
BOT_TIMES_THE_MEAN = 100
_DAY = 86_400 * 10**6
_NAMED_BOTS = 5


def audit(
    partitions: Partitions,
    item_events: np.ndarray,
    split: Split,
    mean_length: float,
    training_ends: int | None,
) -> dict[str, Any]:
    """`training_ends` is the time of the last training event."""
    counts, lengths, bots = Counter[str](), Counter[int](), list[tuple[int, str]]()
    step = partial(_audit_part, split, mean_length, training_ends)
    for part_counts, part_lengths, part_bots in partitions.map(step):
        counts.update(part_counts)
        lengths.update(part_lengths)
        bots = sorted(bots + part_bots)[:_NAMED_BOTS]
    values, users = np.array(sorted(lengths.items())).T
    shares = {"min": 0, "median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
    quantiles = np.quantile(values, list(shares.values()), weights=users, method="inverted_cdf")
    ranked, events = np.sort(item_events), item_events.sum()
    return {
        "lengths": {"mean": mean_length, **dict(zip(shares, quantiles.tolist(), strict=True))},
        "popularity": {
            "top_percent_share": float(ranked[-max(len(ranked) // 100, 1) :].sum() / events),
            "gini": float(1 + (1 - 2 * np.cumsum(ranked, dtype=float).sum() / events) / len(ranked)),
            "rare_items": int((ranked < RARE_ITEM_EVENTS).sum()),
        },
        **counts,
        "largest_bot_like_users": [user for _, user in bots],
    }


def _audit_part(
    split: Split, mean_length: float, training_ends: int | None, part: Sequences
) -> tuple[dict[str, int], dict[int, int], list[tuple[int, str]]]:
    seen = pair_keys(part.owners, part.items)
    counts = {"repeats": _repeated(np.sort(seen)), "consecutive_repeats": _repeated(seen)}
    bots = part.lengths >= max(BOT_EVENTS, BOT_TIMES_THE_MEAN * mean_length)
    if "timestamps" in part.lists:
        times, moments = part.lists["timestamps"], part.lists["moments"]
        test, tied = ~part.before(split.ends(part)[1]), ~changes(moments)
        mixed = np.zeros(moments.max() + 1, bool)  # Marks the moments with several items and baskets.
        mixed[moments[tied & changes(part.items) & split.baskets.starts(part)]] = True
        counts |= {
            "duplicates": _repeated(np.sort(pair_keys(moments, part.items))),
            "tied": tied.sum(),
            "test_events_on_tie_order": mixed[moments[test]].sum(),
            "test_events_before_training_ends": (times[test] < training_ends).sum(),
        }
        if (training_ends or 0) >= 10**14:  # Smaller times are counters, not dates.
            span = BOT_EVENTS - 1
            burst = (times[span:] - times[:-span] < _DAY) & (part.owners[span:] == part.owners[:-span])
            bots[part.owners[span:][burst]] = True
    counts |= {"bot_like_users": int(bots.sum()), "bot_like_events": part.lengths[bots].sum()}
    lengths, users = np.unique(part.lengths, return_counts=True)
    return (
        {name: int(count) for name, count in counts.items()},
        dict(zip(lengths.tolist(), users.tolist(), strict=True)),
        list(zip((-part.lengths[bots]).tolist(), part.user_ids.filter(bots).to_pylist(), strict=True)),
    )


def _repeated(values: np.ndarray) -> int:
    return len(values) - changes(values).sum()
