"""Filters, splits and the audit equal plain Python's, however the log is cut into chunks and partitions."""

import itertools
import random
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrec
from seqrec import SeqrecError
from tests.helpers import DATA

OFFICE = DATA / "ratings/amazon-office/ratings_5core.csv"
FILTERS = {
    "keep_events": "buy",
    "drop_users": "3",
    "min_rating": 2,
    "since": "1970-01-01T00:00:02",
    "until": "1970-01-01T00:00:25",
    "drop_duplicates": True,
    "drop_repeats": "consecutive",
}


def random_log(seed, events, users=12, items=6, times=30):
    rng = random.Random(seed)
    columns = {
        "user": [str(n) for n in range(1, users + 1)],
        "item": [str(n) for n in range(items)],
        "time": range(times),
        "rating": range(1, 6),
        "event": ["Buy", "buy", "view"],
    }
    return pa.table({name: rng.choices(values, k=events) for name, values in columns.items()})


@contextmanager
def cut_small(events):
    """Chunks, partitions and samples of a few events."""
    with (
        patch("seqrec.ingest.readers.table_reader.BATCH_ROWS", events),
        patch("seqrec.ingest.readers.source.CHUNK_BYTES", 1),
        patch("seqrec.ingest.spool.PARTITION_EVENTS", events),
        patch("seqrec.ingest.splits.SAMPLE_STEP", 2),
    ):
        yield


def users_of(dataset):
    ids, users = dataset.item_ids().to_pylist(), pq.read_table(dataset.path / "sequences").to_pylist()
    return [user | {"items": [ids[item] for item in user["items"]]} for user in users]


def filtered(log, options):
    """Each user's items, and the events that each option drops."""
    rows = sorted(log.to_pylist(), key=lambda row: (row["user"], row["time"]))

    def same(*keys):
        return lambda row, other: all(row[key] == other[key] for key in keys)

    last = 1 if options.get("drop_repeats") == "consecutive" else len(rows)
    rules = {
        "keep_events": lambda row, _: row["event"].lower() == "buy",
        "drop_users": lambda row, _: row["user"] != "3",
        "min_rating": lambda row, _: row["rating"] >= 2,
        "since": lambda row, _: row["time"] >= 2,
        "until": lambda row, _: row["time"] < 25,
        "drop_duplicates": lambda row, earlier: (
            not any(same("user", "item", "time")(row, e) for e in earlier)
        ),
        "drop_repeats": lambda row, earlier: not any(same("user", "item")(row, e) for e in earlier[-last:]),
    }
    dropped = Counter()
    for name in (name for name in rules if name in options):
        kept = [row for n, row in enumerate(rows) if rules[name](row, rows[:n])]
        dropped[name], rows = len(rows) - len(kept), kept
    groups = itertools.groupby(rows, lambda row: row["user"])
    return {user: [row["item"] for row in group] for user, group in groups}, +dropped


@pytest.mark.parametrize(
    "options", [FILTERS, {"drop_repeats": "all"}, *({k: v} for k, v in FILTERS.items())], ids=str
)
def test_filters_against_plain_python(tmp_path, options):
    log = random_log(0, 300)
    dataset = seqrec.prepare(log, tmp_path, **options)
    found = {user["user_id"]: user["items"] for user in users_of(dataset)}
    assert (found, dataset.manifest.dropped) == filtered(log, options)
    assert dataset.manifest.dropped.keys() == options.keys()


def test_a_filter_that_leaves_nothing(tmp_path):
    with pytest.raises(SeqrecError, match="none of the 20 events remains after --since"):
        seqrec.prepare(random_log(0, 20), tmp_path, since="2024-01-01")


@settings(max_examples=10)
@given(
    st.integers(0, 1000),
    st.sampled_from([3, 5, 30, 1000]),
    st.integers(25, 80),
    st.sampled_from([None, "user-fraction"]),
)
def test_chunks_and_partitions_leave_no_trace(seed, times, size, split):
    log = random_log(seed, 160, users=30, items=40, times=times)
    options = {"min_user_events": 3, "min_item_events": 3, "drop_repeats": "consecutive", "split": split}
    with tempfile.TemporaryDirectory() as folder, patch("seqrec.ingest.writing.SHARD_EVENTS", 50):
        whole = seqrec.prepare(log, Path(folder, "whole"), **options)
        with cut_small(size):
            parts = seqrec.prepare(log, Path(folder, "parts"), **options)
        assert parts.manifest == whole.manifest
        assert list(map(pq.read_table, parts.shards)) == list(map(pq.read_table, whole.shards))


def test_row_order_does_not_matter_without_ties(tmp_path):
    log = random_log(1, 500).drop_columns("time").append_column("time", [np.arange(500) / 4])
    orders = [np.arange(500), np.arange(500)[::-1], np.random.default_rng(0).permutation(500)]
    hashes = {seqrec.prepare(log.take(order), tmp_path / str(n)).hash for n, order in enumerate(orders)}
    assert len(hashes) == 1


@pytest.mark.ray
@pytest.mark.usefixtures("shared_ray")
def test_ray_gives_what_one_partition_gives(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("seqrec.ingest.writing.SHARD_EVENTS", 1000)
    caplog.set_level("INFO", "seqrec")
    log = random_log(2, 6000, users=900, items=700, times=3000)
    options = {"min_user_events": 5, "min_item_events": 5, "drop_duplicates": True}
    alone = seqrec.prepare(log, tmp_path / "alone", partitions=1, **options)
    spread = seqrec.prepare(log, tmp_path / "spread", partitions=3, **options)
    last = f"1970-01-01T00:{max(log['time'].to_pylist()) // 60}:{max(log['time'].to_pylist()) % 60}"
    emptied = seqrec.prepare(log, tmp_path / "emptied", partitions=8, split="leave-one-out", since=last)
    with patch("ray.available_resources", dict):
        waiting = seqrec.prepare(log, tmp_path / "no cpu", partitions=3, **options)
    assert caplog.text.count("3 partitions of users on Ray") == caplog.text.count("no CPU free") == 1
    assert 0 < emptied.manifest.users < 8
    assert spread.manifest == alone.manifest == waiting.manifest
    assert list(map(pq.read_table, spread.shards)) == list(map(pq.read_table, alone.shards))


def test_a_small_log_does_not_reach_for_the_cluster(tmp_path):
    with patch("seqrec.distributed.partitions.connect", side_effect=SeqrecError("reached")) as connect:
        seqrec.prepare(random_log(0, 50), tmp_path / "small", address="head:6379", workers=4)
        with patch("seqrec.api.prepare.CLUSTER_EVENTS", 50), pytest.raises(SeqrecError, match="reached"):
            seqrec.prepare(random_log(0, 50), tmp_path / "large", address="head:6379")
    assert connect.call_count == 1


@pytest.mark.parametrize("split", ["leave-one-out", "time"])
def test_the_audit_against_plain_python(tmp_path, split):
    log = random_log(3, 400, users=21, items=120, times=12)
    dataset = seqrec.prepare(log, tmp_path, split=split, ties="ordered")
    users, audit = users_of(dataset), dataset.manifest.audit
    events = [list(zip(user["items"], user["timestamps"], strict=True)) for user in users]
    steps = [step for history in events for step in itertools.pairwise(history)]
    tests = [
        (e, history)
        for user, history in zip(users, events, strict=True)
        for e in history[user["validation_end"] :]
    ]
    training_ends = max(time for user in users for time in user["timestamps"][: user["train_end"]])
    expected = {
        "repeats": sum(len(user["items"]) - len(set(user["items"])) for user in users),
        "consecutive_repeats": sum(a[0] == b[0] for a, b in steps),
        "duplicates": sum(len(history) - len(set(history)) for history in events),
        "tied": sum(a[1] == b[1] for a, b in steps),
        "test_events_on_tie_order": sum(
            any(i != item and t == time for i, t in history) for (item, time), history in tests
        ),
        "test_events_before_training_ends": sum(time < training_ends for (_, time), _ in tests),
    }
    assert {name: audit[name] for name in expected} == expected
    assert (expected["test_events_before_training_ends"] == 0) == (split == "time")
    lengths, counts = (
        sorted(map(len, events)),
        list(Counter(i for user in users for i in user["items"]).values()),
    )
    assert [audit["lengths"][key] for key in ("min", "median", "p90", "max")] == [
        lengths[n] for n in (0, 10, 18, 20)
    ]
    assert audit["popularity"] == pytest.approx(
        {
            "top_percent_share": max(counts) / 400,
            "gini": sum(abs(a - b) for a in counts for b in counts) / (2 * len(counts) * 400),
            "rare_items": sum(count < 5 for count in counts),
        }
    )


def test_bots_are_named_and_kept(tmp_path, caplog):
    caplog.set_level("INFO", "seqrec")
    gaps = {"crawler": 60, "regular": 3600}
    rows = [
        {"user": user, "item": n, "time": 1_700_000_000 + n * gap}
        for user, gap in gaps.items()
        for n in range(1000)
    ]
    manifest = seqrec.prepare(pa.Table.from_pylist(rows), tmp_path).manifest
    assert (manifest.audit["largest_bot_like_users"], manifest.events) == (["crawler"], 2000)
    assert "Bot-like users: 1, with 1,000 (50.0%) of the events" in caplog.text


@pytest.mark.skipif(not OFFICE.exists(), reason="the public sets are not here")
def test_a_fifth_of_office_ties(tmp_path):
    assert seqrec.prepare(OFFICE, tmp_path).manifest.audit["tied"] == 9136


def test_an_unchanged_log_is_not_prepared_again(tmp_path):
    log, items, out = tmp_path / "log.csv", tmp_path / "items.csv", tmp_path / "data"
    log.write_text("user,item\nu,a\n")
    items.write_text("item,title\na,One\n")
    dataset = seqrec.prepare(log, out, items=items)
    moved = log.rename(tmp_path / "moved.csv")
    with patch("seqrec.ingest.prepare.load", side_effect=AssertionError):
        assert seqrec.prepare(moved, out, items=items, partitions=2) == dataset
    assert seqrec.prepare(moved, out, items=items, user="user") == dataset
    with pytest.raises(SeqrecError, match="other options"):
        seqrec.prepare(moved, out)
    for file, old, new in [(items, "One", "Two"), (moved, "u,a", "v,a")]:
        file.write_text(file.read_text().replace(old, new))
        with pytest.raises(SeqrecError, match="another log"):
            seqrec.prepare(moved, out, items=items)
        file.write_text(file.read_text().replace(new, old))
