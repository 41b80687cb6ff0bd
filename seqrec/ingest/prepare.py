"""From a log to a dataset folder."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec import storage
from seqrec.data.dataset import Dataset
from seqrec.data.manifest import DatasetManifest
from seqrec.errors import SeqrecError
from seqrec.ingest.audit import audit
from seqrec.ingest.baskets import choose_baskets, ties_of
from seqrec.ingest.columns import Reading
from seqrec.ingest.description import describe
from seqrec.ingest.filters import apply_filters, microseconds
from seqrec.ingest.items import choose_item_columns, describe_items
from seqrec.ingest.log import Handling, load, report_dropped
from seqrec.ingest.options import PrepareOptions
from seqrec.ingest.partitions import Partitions
from seqrec.ingest.readers.files import checksum, files_of
from seqrec.ingest.readers.source import Log, Source, open_source
from seqrec.ingest.rules import following, rules_of
from seqrec.ingest.sequences import Sequences
from seqrec.ingest.splits import Split, Untimed, choose_split, fresh_split, own_split
from seqrec.ingest.workspace import Workspace, open_workspace
from seqrec.ingest.writing import write_files
from seqrec.version import __version__

_ADVICE = "Correct or remove the row, or set such rows aside with --bad-rows FILE.csv"

logger = logging.getLogger("seqrec")


def prepare(
    log: Log,
    out: storage.Location,
    options: PrepareOptions,
    handling: Handling | None = None,
    follows: Mapping[str, Any] | None = None,
) -> Dataset:
    """Write the log as a dataset at `out`. The same dataset found there is kept; anything else is refused.

    `follows` is what `following` gives for an earlier log, whose rules hold where `options` say nothing.
    """
    storage.check_access(out, write=True)
    handling = replace(handling or Handling(), advice=_ADVICE, partitions=options.partitions or 1)
    try:
        existing = _existing(out)
        with open_workspace() as work:
            if existing and not follows and "ties" not in existing.manifest.filters:
                follows = following(existing.manifest.columns, {})  # It is known again as it was read then.
            source = open_source(log, Reading(options, **follows or {}))
            options = cast(PrepareOptions, source.reading.options)
            _check_options(options, source)
            recipe = _recipe(source, options)
            if existing is None:
                with storage.staged(out) as folder:
                    _build(source, options, handling, work, folder, recipe)
            elif _known_to_match(existing, recipe, options) or existing.hash == _build(
                source, options, handling, work, work.folder / "dataset", recipe
            ):
                logger.info("%s already holds this dataset", out)
            else:
                raise SeqrecError(
                    f"{out} holds a dataset made from another log or with other options; "
                    "choose another --out, or delete it"
                )
    except OSError as error:
        raise SeqrecError(f"cannot write the dataset {out}: {error}") from None
    return Dataset.open(out)


def _existing(out: storage.Location) -> Dataset | None:
    if storage.is_vacant(out):
        return None
    try:
        dataset = Dataset.open(out)
    except SeqrecError as error:
        raise SeqrecError(f"{error}. It is left as it is; give --out a new or empty folder") from None
    for file in [*dataset.item_files, *dataset.shards]:
        if not file.is_file():
            raise SeqrecError(f"the dataset {out} has lost {file.name}; delete it, or choose another --out")
    return dataset


def _known_to_match(existing: Dataset, recipe: str | None, options: PrepareOptions) -> bool:
    """Whether nothing is left to make. A file of bad rows that has gone is written again."""
    lost = options.bad_rows and not storage.resolve(options.bad_rows).is_file()
    return recipe is not None and recipe == existing.manifest.recipe and not lost


def _check_options(options: PrepareOptions, source: Source) -> None:
    """Find the mistakes that can be found before a long log is read."""
    timed = {"--split time": options.split == "time", "--since": options.since, "--until": options.until}
    timed["--fresh-from"] = options.fresh_from
    for option in (option for option, given in timed.items() if given and "time" not in source.columns):
        raise Untimed(option)
    if options.fresh_from and options.split not in (None, "time"):
        raise SeqrecError("fresh events are split by time; leave out --split")
    if "split_column" in source.columns and (options.split or options.fresh_from):
        raise SeqrecError("--split-column is the split; leave out --split and --fresh-from")
    kept = [name.lower() for name in options.keep_events]
    for name in (name for name in options.target_events if kept and name.lower() not in kept):
        raise SeqrecError(f"--keep-events drops the type {name!r}, which --target-events names; add it there")
    if options.items is not None:
        choose_item_columns(options, source.columns["item"])
    for name, given in options:
        if name.startswith("items_") and given is not None and options.items is None:
            raise SeqrecError(f"--{name.replace('_', '-')} is for the file that --items gives")


def _recipe(source: Source, options: PrepareOptions) -> str | None:
    """A digest of all that decides the dataset, so that it need not be made again to be recognised."""
    items = files_of(options.items)
    if not source.files or (options.items is not None and not items):
        return None
    settings = options.model_dump_json(exclude={"items", "partitions"})
    parts = (
        __version__,
        settings,
        source.columns,
        dict(source.reading.inherited),
        checksum(source.files),
        checksum(items),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _build(
    source: Source,
    options: PrepareOptions,
    handling: Handling,
    work: Workspace,
    folder: Path,
    recipe: str | None,
) -> str:
    """Write the dataset's files, and return its hash."""
    loaded = load(source, work, handling)
    partitions, dropped = apply_filters(loaded, options)
    report_dropped(dropped, loaded.events)
    events, timed = loaded.events - sum(dropped.values()), "time" in source.columns
    baskets, guessed = choose_baskets(partitions, source, loaded.item_ids)
    if "split_column" in source.columns:
        split, of_split = own_split(partitions, baskets, timed)
        guessed |= of_split
    elif options.fresh_from:
        split = fresh_split(partitions, baskets, microseconds(options.fresh_from))
    else:
        split = choose_split(partitions, baskets, options.split, timed)
    ties = ties_of(source) if timed and "ties_ordered" not in guessed else "ordered"
    counts, (train_events, item_events), last_times = _count(partitions, split, len(loaded.item_ids))

    by_id = pc.sort_indices(loaded.item_ids).to_numpy()
    order = np.concatenate(
        [by_id[train_events[by_id] > 0], by_id[((train_events == 0) & (item_events > 0))[by_id]]]
    )
    indices = np.zeros(len(loaded.item_ids), np.int32)
    indices[order] = np.arange(len(order))
    items = {
        "index": indices,
        "item_id": loaded.item_ids,
        "train_events": train_events,
        "events": item_events,
    }
    table = pa.table(items).take(order)
    described, untouched, attributes = [], table[:0], list[str]()
    if options.items is not None:
        filtered = [*loaded.item_ids.filter(item_events == 0).to_pylist(), *options.drop_items]
        rows, attributes, guessed["merged_items"] = describe_items(
            table["item_id"], options, source.columns["item"], filtered
        )
        described, untouched = rows.column_names[1:], rows[len(table) :]
        for name in described:
            table = table.append_column(name, rows[name][: len(table)])

    users, trained = counts.pop("users"), int((train_events > 0).sum())
    facts: dict[str, Any] = {
        "users": users,
        "items": len(table),
        "events": events,
        "baskets": counts.pop("baskets"),
        "columns": source.columns,
        "filters": rules_of(source.reading, {"ties": ties, **loaded.rules}),
        "event_types": loaded.types,
        "text_ids": source.text_ids,
        "item_columns": described,
        "attribute_names": attributes,
        "untouched_items": len(untouched),
        "last_times": last_times,
        "dropped": loaded.dropped | dropped,
        "guessed": {key: count for key, count in (loaded.guessed | guessed).items() if count},
        "split": {
            "name": split.name,
            **split.cuts,
            **counts,
            "trained_items": trained,
            "new_items": len(table) - trained,
        },
        "audit": audit(partitions, item_events[order], split, events / users, last_times.get("training")),
        "recipe": recipe,
    }
    manifest = DatasetManifest(
        **facts, **write_files(partitions, table, untouched, indices, split, folder, work)
    )
    for line in describe(manifest):
        logger.info(line)
    manifest.write(folder)
    return manifest.hash


def _count(
    partitions: Partitions, split: Split, items: int
) -> tuple[dict[str, int], np.ndarray, dict[str, int]]:
    """The users and the split's counts; and in training and in all, each item's events and the last time."""

    def count(part: Sequences) -> tuple[dict[str, int], np.ndarray, dict[str, int]]:
        training = part.before(split.ends(part)[0])
        of_items = np.stack(
            [np.bincount(some, minlength=items) for some in (part.items[training], part.items)]
        )
        times = part.lists.get("timestamps")
        parts = {} if times is None else {"training": times[training], "all": times}
        last = {name: int(some.max()) for name, some in parts.items() if len(some)}
        return {"users": len(part.user_ids), **split.counts(part)}, of_items, last

    counts, item_events, ends = Counter[str](), np.zeros((2, items), np.int64), dict[str, int]()
    for part_counts, of_items, last in partitions.map(count):
        counts.update(part_counts)
        item_events += of_items
        ends |= {name: max(time, ends.get(name, time)) for name, time in last.items()}
    return dict(counts), item_events, dict(sorted(ends.items()))
