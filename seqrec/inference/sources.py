"""Where the histories to recommend for come from: typed ids, a dataset or a fresh log."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from seqrec.artifacts.bundle import Bundle
from seqrec.data.dataset import Dataset
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.data.shards import HISTORY_COLUMNS, read_columns
from seqrec.errors import SeqrecError, listed
from seqrec.inference.lists import Users
from seqrec.inference.options import Columns
from seqrec.inference.requests import TypedEvents
from seqrec.ingest.columns import Reading
from seqrec.ingest.options import LogOptions, PrepareOptions
from seqrec.ingest.rules import HISTORY_FILTERS, ROW_RULES, following

FOREIGN_EVENTS = 100
"""A log with this many events and no known item has other ids than the model, rather than new items."""
NOBODY = pa.nulls(1, pa.string())

logger = logging.getLogger("seqrec")


def typed(bundle: Bundle, given: TypedEvents) -> Histories:
    ids, index_of = given.history or [], bundle.catalogue.index_of
    if unknown := [item for item in ids if item not in index_of]:
        example = f"; {bundle.catalogue.example}" if unknown == ids else ""
        logger.warning(f"The model was not trained on these items: {listed(unknown, 10)}{example}")
    types = bundle.description.event_types
    if types and (others := sorted({name.lower() for name in given.types or () if name} - set(types))):
        logger.warning(f"The model has no events of the types {listed(others, 10)}, only {listed(types, 10)}")
    return given.histories([index_of.get(item, UNKNOWN) for item in ids], bundle.description.filters)


def stored(bundle: Bundle, dataset: Dataset, users: list[str] | None) -> Iterator[Users]:
    """The users of the dataset that the model was trained on, with their held-out events."""
    tables = (read_columns([shard], ["user_id", *HISTORY_COLUMNS]) for shard in dataset.shards)
    indices, missing = bundle.item_indices(dataset.item_ids()), dict.fromkeys(users or ())
    for table in tables if users is None else _of_users(tables, missing):
        yield table["user_id"], Histories.from_arrow(table).recode(indices)
    if missing or users == []:
        yield _without_events(bundle, list(missing), "the run's dataset")


def logged(bundle: Bundle, log: Any, columns: Columns | None, users: list[str] | None) -> Iterator[Users]:
    """The users of a log, which is filtered as the training log was."""
    from seqrec.ingest.filters import apply_filters  # DuckDB is needed for raw logs only
    from seqrec.ingest.log import read_sequences

    reading, missing = reading_of(bundle, columns), dict.fromkeys(users or ())
    filters = PrepareOptions.parse(
        {key: value for key, value in reading.inherited.items() if key in HISTORY_FILTERS}
    )
    tables = read_sequences(log, reading, lambda loaded: apply_filters(loaded, filters)[0])
    events = known = strangers = 0
    for table in tables if users is None else _of_users(tables, missing):
        bundle.require_times("timestamps" in table.column_names, "the log")
        ids = table["item_ids"].combine_chunks()
        items = pa.ListArray.from_arrays(ids.offsets, bundle.item_indices(ids.values))
        table = table.append_column("items", items).append_column(
            "user", [bundle.user_indices(table["user_id"])]
        )
        histories = Histories.from_arrow(table)
        lengths = histories.known().lengths
        events, known, strangers = (
            events + len(histories.items),
            known + lengths.sum(),
            strangers + (lengths == 0).sum(),
        )
        yield table["user_id"], histories
    if not known and users is None and events >= FOREIGN_EVENTS:
        raise SeqrecError(f"the model knows no item of this log; {bundle.catalogue.example}")
    if known < events:
        logger.warning(f"The model was not trained on the items of {events - known:,} of {events:,} events")
    if strangers:
        logger.warning(f"{strangers:,} user(s) have no known item, so their lists follow no history")
    if missing or users == []:
        yield _without_events(bundle, list(missing), "the log")


def pairs(bundle: Bundle, log: Any, columns: Columns | None) -> pa.Table:
    from seqrec.ingest.log import read_pairs

    reading = reading_of(bundle, columns)  # Every pair gets an answer, so no filter is taken over.
    rules = {name: rule for name, rule in reading.inherited.items() if name not in ROW_RULES}
    return read_pairs(log, replace(reading, inherited=rules))


def reading_of(bundle: Bundle, columns: Columns | None) -> Reading:
    """For a second log. Here --user is an id, and columns are named with --user-column and the like."""
    options, trained = LogOptions.parse(columns or {}), bundle.description
    return Reading(options, column_option="--{}-column", **following(trained.columns, trained.filters))


def _of_users(tables: Iterator[pa.Table], missing: dict[str, None]) -> Iterator[pa.Table]:
    """The rows of the `missing` users, who are struck off as they are found."""
    while missing and (table := next(tables, None)) is not None:
        ids = table["user_id"].to_pylist()
        if rows := [row for row, user in enumerate(ids) if user in missing]:
            for row in rows:
                del missing[ids[row]]
            yield table.take(rows)


def _without_events(bundle: Bundle, users: list[str], source: str) -> Users:
    if users:
        logger.warning(f"{len(users):,} user(s) are not in {source}, so have no history: {listed(users, 5)}")
    ids, none = pa.array(users, pa.string()), np.empty(0, np.int64)
    return ids, Histories(none, np.zeros(len(ids) + 1, np.int64), bundle.user_indices(ids), timestamps=none)
