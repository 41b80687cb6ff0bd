"""A dataset's manifest in words. Unlike the audit itself, this needs no DuckDB."""

from collections.abc import Iterator

from seqrec.data.manifest import DatasetManifest

RARE_ITEM_EVENTS = 5


def describe(manifest: DatasetManifest) -> Iterator[str]:
    """The lines that tell a user about a dataset."""
    users, items, events, split = manifest.users, manifest.items, manifest.events, manifest.split
    yield f"{users:,} users, {items:,} items, {events:,} events"
    yield (
        f"Split {split.name}: {split.train_events:,} training, "
        f"{split.validation_events:,} validation and {split.test_events:,} test events"
    )
    for label, count in {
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
