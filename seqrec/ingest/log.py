"""From a file or a table to checked, ordered events. docs/data.md states the rules."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.data.histories import offsets_of
from seqrec.errors import SeqrecError, listed
from seqrec.ingest.baskets import choose_baskets
from seqrec.ingest.columns import Reading
from seqrec.ingest.description import REASONS, describe_dropped, describe_guesses, flag
from seqrec.ingest.events import BAD_ROWS, Check, Tally
from seqrec.ingest.ids import Floats, check_dropped_ids, check_placeholders, with_floats
from seqrec.ingest.partitions import LocalTables, Partitions, Tables
from seqrec.ingest.readers.source import Log, Source, open_source
from seqrec.ingest.sequences import Ordering, Sequences
from seqrec.ingest.spool import Piece, check_histories, number_items, partition_readers
from seqrec.ingest.times import NANOSECONDS, TimeFormat, find_time_format
from seqrec.ingest.workspace import Workspace, open_workspace

TABLE_EVENTS = 250_000
MAX_TYPES = 100
"""Rarer event types than so many get no name."""

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Handling:
    """What the caller decides about a log that is being loaded."""

    set_aside: Callable[[Iterable[pa.Table]], None] | None = None
    """Takes the malformed rows. Without it, the first one stops the job, with `advice`."""
    advice: str = "Correct or remove the row"
    partitions: int = 1
    """The least number."""
    place: Callable[[Tables, int, Workspace], Tables] = lambda tables, events, work: tables
    """May move the partitions, of that many events in all, out of this process."""


@dataclass(frozen=True)
class Loaded:
    partitions: Partitions
    item_ids: pa.Array
    """What the numbers in the partitions stand for."""
    events: int
    dropped: dict[str, int]
    guessed: dict[str, int]
    types: list[str]
    """The names of the event types, by number."""
    rules: dict[str, Any]
    """Those that the values settled."""


def read_sequences(
    log: Log, reading: Reading, filtered: Callable[[Loaded], Partitions] = attrgetter("partitions")
) -> Iterator[pa.Table]:
    """Bounded tables with a row for each user: `user_id`, `item_ids`, and any other event columns."""
    with open_workspace() as work:
        loaded = load(source := open_source(log, reading), work, Handling())
        baskets, guessed = choose_baskets(partitions := filtered(loaded), source, loaded.item_ids)
        for line in describe_guesses(loaded.guessed | guessed, source.columns):
            logger.info(line)
        for table in in_shards(partitions.map(lambda part: baskets.finished(part).table()), TABLE_EVENTS):
            lists = (part := Sequences.from_table(table)).lists
            yield replace(part, lists={"item_ids": loaded.item_ids.take(lists.pop("items")), **lists}).table()


def read_pairs(log: Log, reading: Reading) -> pa.Table:
    """`user_id` and `item_id`, in the order of the log's rows."""
    source = open_source(log, replace(reading, ids_only=True))

    def read(floats: Floats) -> pa.Table:
        tables, tally = [], Tally()
        for rows in source.chunks():
            check = Check(rows, source, None, floats)
            check.raise_first_fault(Handling.advice)
            tables.append(check.events())
            tally.add(check.tally)
        _report(tally, source)
        return pa.concat_tables(tables)

    return with_floats(source, read)


def load(source: Source, work: Workspace, handling: Handling) -> Loaded:
    return with_floats(source, lambda floats: _load(source, work, handling, floats))


def _load(source: Source, work: Workspace, handling: Handling, floats: Floats) -> Loaded:
    time, pieces, tally = _time_format(source), list[Piece](), Tally()
    # Without times, only the rows' places tell where a user's own training part ends.
    placed_rows = "split_column" in source.columns and not time

    def chunks() -> Iterator[tuple[int, pa.Table]]:
        first = 0
        for rows in source.chunks():
            yield first, rows
            first += len(rows)

    def spool(chunk: tuple[int, pa.Table]) -> tuple[list[Piece], Tally, pa.Table]:
        first, check = chunk[0], Check(chunk[1], source, time, floats)
        if not handling.set_aside:
            check.raise_first_fault(handling.advice)
        events = check.events()
        events = events.append_column("row", [first + np.flatnonzero(check.kept)]) if placed_rows else events
        return [Piece.write(events, work.folder)] if len(events) else [], check.tally, check.bad_rows()

    def bad_rows() -> Iterator[pa.Table]:
        """Reads the whole log."""
        yield BAD_ROWS.empty_table()
        for written, counted, bad in work.in_threads(spool, chunks()):
            pieces.extend(written)
            tally.add(counted)
            yield bad

    (handling.set_aside or list)(bad_rows())
    events = _report(tally, source)
    how = _ordering(source, time, tally)
    check_histories(pieces)
    item_ids = number_items(pieces)
    files = [file for piece in pieces for file in (piece.path, piece.items_path)]
    local = LocalTables(work, list(partition_readers(pieces, handling.partitions)), files)
    placed = handling.place(local, events, work)
    partitions = Partitions(placed.transform(lambda table: Sequences.order(table, how).table()))
    check_dropped_ids(partitions, item_ids, source, tally.named)
    check_placeholders(partitions, item_ids, source)
    mended = [role for role, wish in floats.items() if wish != "keep"]
    guessed = Counter({f"{role}_column": events for role in source.guessed})
    guessed.update({f"float_{role}_ids": tally.floats[role] for role in mended})
    guessed["newest_first"] = events * how.newest_first
    rules = {
        "float_ids": dict.fromkeys(tally.floats, "keep") | dict.fromkeys(mended, "whole"),
        "dates": time and time.dates,
        "newest_first": how.newest_first,
    }
    return Loaded(partitions, item_ids, events, dict(tally.dropped), dict(+guessed), how.types, rules)


def _time_format(source: Source) -> TimeFormat | None:
    if "time" not in source.columns:
        return None
    given, usual = source.reading.options.dates, source.reading.inherited.get("dates")
    return find_time_format(lambda: source.column("time"), source.name, given, usual)


def _ordering(source: Source, time: TimeFormat | None, tally: Tally) -> Ordering:
    reading = source.reading
    kept, targets = (
        {*map(str.lower, some)} for some in (reading.options.keep_events, reading.options.target_events)
    )
    common = {name for name, _ in tally.event_types.most_common(MAX_TYPES) if name}
    return Ordering(
        tally.magnitudes.unit() if time and time.numeric else NANOSECONDS,
        not reading.literal and tally.runs_newest_first(bool(reading.inherited.get("newest_first"))),
        [] if reading.literal and not targets else sorted((kept or common) | targets),
        sorted(targets),
    )


def in_shards(tables: Iterable[pa.Table], events: int) -> Iterator[pa.Table]:
    """The same users, in tables of about that many events, whatever tables they came in."""

    def stretches() -> Iterator[tuple[int, pa.Table]]:
        earlier = 0
        for table in tables:
            offsets = earlier + offsets_of(pc.list_value_length(table["items"]).to_numpy())
            shards, starts = np.unique(offsets[:-1] // events, return_index=True)
            yield from zip(shards, (table[a:b] for a, b in pairwise([*starts, len(table)])), strict=True)
            earlier = offsets[-1]

    for _, group in groupby(stretches(), itemgetter(0)):
        yield pa.concat_tables(table for _, table in group).combine_chunks()


def report_dropped(dropped: dict[str, int], rows: int) -> None:
    for reason, line in describe_dropped(dropped, rows):
        alarming = reason == "bad_rows" or (reason == "guests" and 2 * dropped[reason] > rows)
        (logger.warning if alarming else logger.info)(line)


def _report(tally: Tally, source: Source) -> int:
    """Say what was read, and return how many events are kept."""
    if not tally.rows:
        raise SeqrecError(f"{source.name} has no events, only column names")
    logger.info(f"Read {tally.rows:,} events from {source.name}")
    types = listed([name for name, _ in tally.event_types.most_common()])
    options = source.reading.options
    for option in ("keep_events", "target_events") if types else ():
        inherited = source.reading.inherited.get(option, [])  # a short log may well lack one of these
        for wanted in getattr(options, option):
            if wanted.lower() not in tally.event_types and wanted not in inherited:
                raise SeqrecError(f"no event has the type {wanted!r}; give {flag(option)} some of {types}")
    report_dropped(tally.dropped, tally.rows)
    for role, count in tally.missing.items():
        logger.info(f"{count:,} events have no {role}; they are kept, with NaN")
    if not (events := tally.rows - tally.dropped.total()):
        reasons = " and ".join(REASONS.get(reason, flag(reason)) for reason in tally.dropped)
        raise SeqrecError(f"none of the {tally.rows:,} events of {source.name} remains after {reasons}")
    return events
