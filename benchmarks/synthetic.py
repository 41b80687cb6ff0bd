"""Seeded synthetic histories of any size. They have a real log's shape and nothing to learn."""

import numpy as np

from seqrec.data.histories import Histories, offsets_of

BEAUTY_SHAPE = {"users": 22_363, "items": 12_101, "events": 198_502}


def histories(users: int, items: int, events: int) -> Histories:
    """At least five events a user, with a long tail. Every item occurs before some user's last two events."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1.2, users)
    offsets = offsets_of(5 + rng.multinomial(events - 5 * users, activity / activity.sum()))
    chosen = (items * rng.random(events) ** 2).astype(np.int32)
    training = np.ones(events, bool)
    training[offsets[1:] - 1] = training[offsets[1:] - 2] = False
    chosen[rng.choice(np.flatnonzero(training), items, replace=False)] = np.arange(items)
    return Histories(chosen, offsets, np.arange(users))
