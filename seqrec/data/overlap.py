"""The held-out events that an earlier model was trained on, and a dataset that does not score them."""

import hashlib
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqrec import storage
from seqrec.data.dataset import Dataset
from seqrec.data.histories import UNKNOWN, Histories, offsets_of, pair_keys, ranges
from seqrec.data.shards import HISTORY_COLUMNS, SCORED_FROM, read_columns
from seqrec.storage import Location

Seen = Callable[[Histories], np.ndarray]
"""Marks those of a shard's events that the model has seen. It need only be right for the held-out ones."""


def until(time: int) -> Seen:
    """For a split by time, which is meant to keep all of the future from a model."""
    return lambda histories: histories.times <= time


def shared_with(old: Dataset, held_out_too: bool, new: Dataset) -> Seen:
    """The events of `old`'s training part, or all of them, known by user, item and any time."""
    manifests = old.manifest, new.manifest
    # The lines of an order take its first time, so times agree only if both or neither were read as orders.
    alike = len({manifest.baskets > 0 and "basket" in manifest.columns for manifest in manifests}) == 1
    timed = alike and all("time" in manifest.columns for manifest in manifests)
    users, items = (_places(ids(old), ids(new)) for ids in (Dataset.user_ids, Dataset.item_ids))
    held_out = pa.chunked_array(
        _keys(whole, whole.users, timed)[ranges(0, whole.lengths) >= train_ends[whole.owners]]
        for whole, train_ends in _shards(new)
    )
    found = []
    for whole, train_ends in _shards(old):
        trained = (whole if held_out_too else whole.head(train_ends)).recode(items)
        found.append(_keys(trained, users[trained.users], timed))
    seen = np.sort(held_out.filter(pc.is_in(held_out, pa.chunked_array(found))).to_numpy())

    def marks(histories: Histories) -> np.ndarray:
        keys = _keys(histories, histories.users, timed)
        return np.searchsorted(seen, keys, "right") > np.searchsorted(seen, keys)

    return marks


def first_unseen(dataset: Dataset, seen: Seen) -> np.ndarray:
    """For each user, the position after the last held-out basket that was seen; 0 if there is none."""
    positions = []
    for whole, train_ends in _shards(dataset):
        after = ranges(1, whole.lengths)
        last = np.maximum.reduceat(after * seen(whole), whole.starts)
        last = whole.at_basket(whole.starts + last) - whole.starts
        positions.append(np.where(last > train_ends, last, 0).astype(np.int32))
    return np.concatenate(positions)


def scored_events(dataset: Dataset, scored_from: np.ndarray) -> dict[str, int]:
    """How many events of validation and of test are scored, at or after those positions."""
    counts = {"validation": 0, "test": 0}
    for shard in dataset.shards:
        table = read_columns([shard], [*HISTORY_COLUMNS, "train_end", "validation_end"])
        whole, ends = Histories.from_arrow(table), (table["train_end"], table["validation_end"])
        first = np.maximum(scored_from[whole.users], dataset.manifest.split.firsts_apart)
        cuts = whole.at_basket(whole.starts + np.maximum([*map(np.asarray, ends), whole.lengths], first))
        for part, sizes in zip(counts, np.diff(offsets_of(whole.is_target)[cuts], axis=0), strict=True):
            counts[part] += int(sizes.sum())
    return counts


def scoring_from(dataset: Dataset, scored_from: np.ndarray, out: Location) -> Dataset:
    """A copy at `out`, unless it is there, in which each user's earlier events are history only.

    It has a hash of its own, as its metrics cannot be compared with the original's.
    """
    digest = hashlib.sha256(dataset.hash.encode() + scored_from.tobytes()).hexdigest()
    manifest = dataset.manifest.model_copy(update={"hash": digest, "recipe": None})
    if storage.is_vacant(out):
        with storage.staged(out) as folder:
            dataset.copy_into(folder)
            for shard in Dataset(folder, dataset.manifest).shards:
                table = pq.ParquetFile(shard).read()
                own = scored_from[table["user"].to_numpy()]
                if SCORED_FROM in table.column_names:
                    own = np.maximum(own, table[SCORED_FROM].to_numpy())
                    table = table.drop_columns(SCORED_FROM)
                pq.write_table(table.append_column(SCORED_FROM, [own]), shard)
            manifest.write(folder)
    return Dataset(out, manifest)


def _places(ids: pa.ChunkedArray, among: pa.ChunkedArray) -> np.ndarray:
    """`17850.0` is `17850`, as the two datasets may have been read with other `--float-ids`."""
    whole = (pc.replace_substring_regex(some, r"^(-?\d+)\.0+$", r"\1") for some in (ids, among))
    return pc.coalesce(pc.index_in(ids, among), pc.index_in(*whole)).fill_null(UNKNOWN).to_numpy()


def _shards(dataset: Dataset) -> Iterator[tuple[Histories, np.ndarray]]:
    """Whole histories, and how many events of each a model of the metrics may have seen."""
    for shard in dataset.shards:
        table = read_columns([shard], [*HISTORY_COLUMNS, "train_end", SCORED_FROM])
        ends = [table[name].to_numpy() for name in ("train_end", SCORED_FROM) if name in table.column_names]
        yield Histories.from_arrow(table), np.max(ends, axis=0)


def _keys(histories: Histories, users: np.ndarray, timed: bool) -> np.ndarray:
    """A 64-bit hash of each event's user, item and time, and of how many equal events came before it."""
    keys = _mixed(pair_keys(users[histories.owners], histories.items).view(np.uint64))
    keys = _mixed(keys + (histories.times * timed).view(np.uint64))
    order = np.argsort(keys, kind="stable")
    keys[order] += (np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])).view(np.uint64)
    return keys


def _mixed(values: np.ndarray) -> np.ndarray:
    for _ in range(2):
        values = (values ^ values >> 32) * np.uint64(0x9E3779B97F4A7C15)
    return values ^ values >> 32
