"""A dataset's manifest in words. Unlike the audit itself, this needs no DuckDB."""

from collections.abc import Iterator, Mapping

from seqrec.data.manifest import DatasetManifest

RARE_ITEM_EVENTS = 5
REASONS = {
    "guests": "guests' rows, which have no user id",
    "returns": "returns, which have a negative quantity",
    "no_item": "rows that are not about an item",
}
"""For which rows are dropped without an option."""
_GUESSES = {
    "user_column": "Users are those of {user!r}, as the other column of users is mostly empty: {:,} events",
    "time_column": "Times are those of {time!r}, the only column that holds dates: {:,} events",
    "float_user_ids": "User ids such as 17850.0 are read as 17850; --float-ids keep prevents it: {:,} rows",
    "float_item_ids": "Item ids such as 17850.0 are read as 17850; --float-ids keep prevents it: {:,} rows",
    "newest_first": "The log runs newest first, so rows of one time are read from the bottom up: {:,} events",
    "order_ids_unused": "No two rows of a user share their {basket!r}, so it makes no baskets: {:,} events",
    "ties_ordered": (
        "Most users have events of a single date, so the file's order is kept, as for clicks; "
        "--ties together makes them baskets: {:,} tied events"
    ),
    "moved_with_basket": "Moved to a later part, to stay with their basket: {:,} events",
    "validation_from_training": "Validation is taken from the end of training: {:,} events",
    "merged_items": "Items whose rows differ have their commonest title and all their attributes: {:,} items",
}


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def describe_dropped(dropped: Mapping[str, int], rows: int) -> Iterator[tuple[str, str]]:
    """Each reason, with its line."""
    for reason, count in dropped.items():
        if reason in REASONS:
            yield reason, f"Left out {REASONS[reason]}: {count:,} of {rows:,} ({count / rows:.1%})"
        elif reason == "bad_rows":
            yield reason, f"Set aside {count:,} malformed row(s)"
        else:
            yield reason, f"Dropped {count:,} events for {flag(reason)}"


def describe_guesses(guessed: Mapping[str, int], columns: Mapping[str, str]) -> list[str]:
    return [line.format(guessed[key], **columns) for key, line in _GUESSES.items() if key in guessed]


def describe(manifest: DatasetManifest) -> Iterator[str]:
    """The lines that tell a user about a dataset."""
    users, items, events, split = manifest.users, manifest.items, manifest.events, manifest.split
    yield from describe_guesses(manifest.guessed, manifest.columns)
    yield f"{users:,} users, {items:,} items, {events:,} events"
    yield (
        f"Split {split.name}: {split.train_events:,} training, "
        f"{split.validation_events:,} validation and {split.test_events:,} test events"
    )
    targets = ", ".join(manifest.filters.get("target_events", []))
    for label, count in {
        "Baskets, each of which is predicted whole": manifest.baskets,
        f"Test events to predict ({targets})": split.test_targets if targets else 0,
        "Test events that are a user's first, and have no history": split.first_test_events,
        "Users too short to split, trained on but not evaluated": split.short_users,
        "Users who occur only in validation or test": split.new_users,
        "Items that occur only in validation or test": split.new_items,
    }.items():
        if count:
            yield f"{label}: {count:,}"

    found = manifest.audit

    def share(key: str, whole: int) -> str:
        return f"{found[key]:,} ({found[key] / max(whole, 1):.1%})"

    yield "Audit"
    yield (
        "  History lengths: {min:,} to {max:,}, median {median:,}, mean {mean:,.1f}, 99% up to {p99:,}"
    ).format(**found["lengths"])
    yield (
        "  Popularity: the top 1% of items have {top_percent_share:.1%} of the events, Gini {gini:.2f}; "
        "items with under {rare} events: {rare_items:,}"
    ).format(**found["popularity"], rare=RARE_ITEM_EVENTS)
    yield (
        f"  Events that repeat an item of their user's: {share('repeats', events)}; "
        f"straight after it: {share('consecutive_repeats', events)}"
    )
    named = ", ".join(map(repr, found["largest_bot_like_users"]))
    bots = f", with {share('bot_like_events', events)} of the events; --drop-users drops such as {named}"
    yield f"  Bot-like users: {found['bot_like_users']:,}{bots if named else ''}"
    if "tied" in found:
        tests = split.test_events
        yield f"  Duplicates (the same user, item and time): {share('duplicates', events)}"
        yield f"  Consecutive events of a user that tie in time: {share('tied', events - users)}"
        yield f"  Test events that depend on the order of ties: {share('test_events_on_tie_order', tests)}"
        yield f"  Test events before the end of training: {share('test_events_before_training_ends', tests)}"
