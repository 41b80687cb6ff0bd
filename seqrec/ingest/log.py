"""From a file or a table to checked, ordered events. docs/data.md states the rules."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.data.histories import offsets_of
from seqrec.errors import SeqrecError, listed
from seqrec.ingest.columns import Reading
from seqrec.ingest.events import BAD_ROWS, Check, Tally
from seqrec.ingest.ids import check_dropped_ids, check_placeholders
from seqrec.ingest.partitions import LocalTables, Partitions, Tables
from seqrec.ingest.readers.source import Log, Source, open_source
from seqrec.ingest.sequences import Sequences
from seqrec.ingest.spool import Piece, check_histories, number_items, partition_readers
from seqrec.ingest.times import NANOSECONDS, find_time_format
from seqrec.ingest.workspace import Workspace, open_workspace

TABLE_EVENTS = 250_000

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


def read_sequences(
    log: Log, reading: Reading, filtered: Callable[[Loaded], Partitions] = attrgetter("partitions")
) -> Iterator[pa.Table]:
    """Bounded tables with a row for each user: `user_id`, `item_ids`, and any other event columns."""
    with open_workspace() as work:
        loaded = load(open_source(log, reading), work, Handling())
        for table in in_shards(filtered(loaded).map(Sequences.table), TABLE_EVENTS):
            part = Sequences.from_table(table)
            lists = {name: values for name, values in part.lists.items() if name not in ("items", "moments")}
            yield replace(part, lists={"item_ids": loaded.item_ids.take(part.items), **lists}).table()


def read_pairs(log: Log, reading: Reading) -> pa.Table:
    """`user_id` and `item_id`, in the order of the log's rows."""
    source, tables, tally = open_source(log, replace(reading, ids_only=True)), [], Tally()
    for rows in source.chunks():
        check = Check(rows, source, None)
        check.raise_first_fault(Handling.advice)
        tables.append(check.events())
        tally.add(check.tally)
    _report(tally, source)
    return pa.concat_tables(tables)


def load(source: Source, work: Workspace, handling: Handling) -> Loaded:
    time = find_time_format(source) if "time" in source.columns else None
    pieces, tally = list[Piece](), Tally()

    def spool(rows: pa.Table) -> tuple[list[Piece], Tally, pa.Table]:
        check = Check(rows, source, time)
        if not handling.set_aside:
            check.raise_first_fault(handling.advice)
        events = check.events()
        return [Piece.write(events, work.folder)] if len(events) else [], check.tally, check.bad_rows()

    def bad_rows() -> Iterator[pa.Table]:
        """Reads the whole log."""
        yield BAD_ROWS.empty_table()
        for written, counted, bad in work.in_threads(spool, source.chunks()):
            pieces.extend(written)
            tally.add(counted)
            yield bad

    (handling.set_aside or list)(bad_rows())
    events = _report(tally, source)
    unit = tally.magnitudes.unit() if time and time.numeric else NANOSECONDS
    check_histories(pieces)
    item_ids = number_items(pieces)
    files = [file for piece in pieces for file in (piece.path, piece.items_path)]
    local = LocalTables(work, list(partition_readers(pieces, handling.partitions)), files)
    placed = handling.place(local, events, work)
    partitions = Partitions(placed.transform(lambda table: Sequences.order(table, unit).table()))
    check_dropped_ids(partitions, item_ids, source, tally.named)
    check_placeholders(partitions, item_ids, source)
    return Loaded(partitions, item_ids, events, dict(tally.dropped))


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


def report_dropped(dropped: dict[str, int]) -> None:
    for option, events in dropped.items():
        if option == "bad_rows":
            logger.warning(f"Set aside {events:,} malformed row(s)")
        else:
            logger.info(f"Dropped {events:,} events for --{option.replace('_', '-')}")


def _report(tally: Tally, source: Source) -> int:
    """Say what was read, and return how many events are kept."""
    if not tally.rows:
        raise SeqrecError(f"{source.name} has no events, only column names")
    logger.info(f"Read {tally.rows:,} events from {source.name}")
    types = listed([name for name, _ in tally.event_types.most_common()])
    inherited = source.reading.inherited.get("keep_events", [])  # a short log may well lack one of these
    for wanted in source.reading.options.keep_events if types else []:
        if wanted.lower() not in tally.event_types and wanted not in inherited:
            raise SeqrecError(f"no event has the type {wanted!r}; give --keep-events some of {types}")
    report_dropped(tally.dropped)
    for role, count in tally.missing.items():
        logger.info(f"{count:,} events have no {role}; they are kept, with NaN")
    if not (events := tally.rows - tally.dropped.total()):
        options = " and ".join(f"--{option.replace('_', '-')}" for option in tally.dropped)
        raise SeqrecError(f"none of the {tally.rows:,} events of {source.name} remains after {options}")
    return events
