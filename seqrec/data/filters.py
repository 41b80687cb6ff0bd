"""Filters that drop events on request. Each returns how many it dropped, by reason."""

from collections import Counter

from seqrec.data.workspace import Workspace
from seqrec.errors import SeqrecError


def keep_core(work: Workspace, min_user_events: int, min_item_events: int) -> dict[str, int]:
    """Drop rare users and rare items from `events` in turn, until none is left (the iterated k-core)."""
    minimums = {"user": min_user_events, "item": min_item_events}
    dropped: Counter[str] = Counter()
    before = -1
    while dropped.total() > before:
        before = dropped.total()
        for role, minimum in minimums.items():
            if minimum > 1:
                rare = f"SELECT {role}_id FROM events GROUP BY 1 HAVING count(*) < {minimum}"
                dropped[f"min_{role}_events"] += work.first(
                    f"DELETE FROM events WHERE {role}_id IN ({rare})"
                )[0]
    if not work.first("SELECT 1 FROM events LIMIT 1"):
        raise SeqrecError(
            f"none of the {dropped.total():,} events remains when users need {min_user_events} events and "
            f"items need {min_item_events}; lower --min-user-events or --min-item-events"
        )
    return dict(+dropped)
