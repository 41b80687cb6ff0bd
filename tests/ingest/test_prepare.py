import hashlib
import logging
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean, pstdev
from unittest.mock import patch

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrec
from seqrec import storage
from seqrec.errors import SeqrecError
from seqrec.ingest.options import PrepareOptions
from seqrec.ingest.prepare import prepare
from tests.helpers import DATA

UFREC = DATA / "ufrec"
DEFAULTS = PrepareOptions(split="leave-one-out")
LOG = pa.table(
    {
        "user": ["u", "u", "u", "u", "v", "v"],
        "item": ["a", "z", "m", "b", "z", "z"],
        "time": [4, 1, 2, 3, 9, 8],
        "rating": [1, 2, 3, 4, 5, 0.5],
    }
)


def sequences(dataset):
    return pa.concat_tables(pq.ParquetFile(shard).read() for shard in dataset.shards)


def items(dataset):
    return pq.read_table(dataset.path / "items.parquet")


def changed(column, values):
    return LOG.set_column(LOG.column_names.index(column), column, [values])


def test_a_small_log_by_hand(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "seqrec"):
        dataset = prepare(LOG, tmp_path / "out", DEFAULTS)
    assert items(dataset) == pa.table(
        {
            "index": pa.array([0, 1, 2, 3], pa.int32()),
            "item_id": ["m", "z", "a", "b"],
            "train_events": [1, 3, 0, 0],
            "events": [1, 3, 1, 1],
        }
    )
    assert sequences(dataset) == pa.table(
        {
            "user_id": ["u", "v"],
            "items": pa.array([[1, 0, 3, 2], [1, 1]], pa.list_(pa.int32())),
            "timestamps": [[1_000_000, 2_000_000, 3_000_000, 4_000_000], [8_000_000, 9_000_000]],
            "ratings": pa.array([[2, 3, 4, 1], [0.5, 5]], pa.list_(pa.float32())),
            "train_end": pa.array([2, 2], pa.int32()),
            "validation_end": pa.array([3, 2], pa.int32()),
            "user": pa.array([0, 1], pa.int32()),
        }
    )
    assert storage.read_json(dataset.path / "manifest.json") == {
        "format_version": 1,
        "kind": "dataset",
        "users": 2,
        "items": 4,
        "events": 6,
        "columns": {name: name for name in LOG.column_names},
        "dropped": {},
        "guessed": {},
        "event_types": [],
        "baskets": 0,
        "filters": {"ties": "together"},
        "last_times": {"all": 9_000_000, "training": 9_000_000},
        "text_ids": ["user", "item"],
        "untouched_items": 0,
        "shards": ["part-00000.parquet"],
        "hash": dataset.hash,
        "item_columns": [],
        "audit": dataset.manifest.audit,
        "recipe": None,
        "split": {
            "name": "leave-one-out",
            "train_events": 4,
            "validation_events": 1,
            "test_events": 1,
            "test_targets": 1,
            "first_test_events": 0,
            "validation_targets": 1,
            "first_validation_events": 0,
            "returning_users": 1,
            "evaluated_users": 1,
            "short_users": 1,
            "trained_items": 2,
            "training_targets": 2,
            "new_users": 0,
            "new_items": 2,
        },
        "ratings": {
            part: pytest.approx({"mean": fmean(r), "deviation": pstdev(r), "low": min(r), "high": max(r)})
            for part, r in {
                "training": [2, 3, 0.5, 5],
                "validation": [4],
                "test": [1],
                "all": LOG["rating"].to_pylist(),
            }.items()
        },
    }
    assert "user = 'user'" in caplog.text
    assert "not evaluated: 1" in caplog.text


def reference(events, min_user, min_item):
    """Each user's items, in order, after the k-core."""
    while True:
        users, counts = Counter(event[0] for event in events), Counter(event[1] for event in events)
        kept = [event for event in events if users[event[0]] >= min_user and counts[event[1]] >= min_item]
        if kept == events:
            break
        events = kept
    histories = {user: [] for user in sorted(users, key=lambda user: hashlib.md5(user.encode()).digest())}
    for user, item, _ in sorted(events, key=lambda event: event[2]):
        histories[user].append(item)
    return histories


IDS = st.sampled_from(["007", "7", "7.0", "a", "B", "é", "x y", "10"])


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    events=st.lists(st.tuples(IDS, IDS, st.integers(-2, 3)), min_size=8, max_size=40),
    min_user=st.integers(1, 4),
    min_item=st.integers(1, 4),
    shard_events=st.integers(1, 20),
)
def test_against_plain_python(events, min_user, min_item, shard_events):
    log = pa.table(list(zip(*events, strict=True)), names=["user", "item", "time"])
    options = PrepareOptions(
        min_user_events=min_user, min_item_events=min_item, split="leave-one-out", ties="ordered"
    )
    histories = reference(events, min_user, min_item)
    with tempfile.TemporaryDirectory() as folder, patch("seqrec.ingest.writing.SHARD_EVENTS", shard_events):
        if not histories:
            with pytest.raises(SeqrecError, match="--min-user-events"):
                prepare(log, Path(folder), options)
            return
        dataset = prepare(log, Path(folder), options)
        rows, vocabulary = sequences(dataset).to_pylist(), items(dataset).to_pydict()
        assert all(pq.read_metadata(shard).num_rows for shard in dataset.shards)

    assert [row["user_id"] for row in rows] == list(histories)
    trained = Counter()
    for row, history in zip(rows, histories.values(), strict=True):
        length = len(history)
        assert [vocabulary["item_id"][index] for index in row["items"]] == history
        ends = (length - 2, length - 1) if length >= 3 else (length, length)
        assert (row["train_end"], row["validation_end"]) == ends
        trained.update(history[: ends[0]])
    held_out = {item for history in histories.values() for item in history} - set(trained)
    assert vocabulary["item_id"] == sorted(trained) + sorted(held_out)
    assert vocabulary["train_events"] == [trained[item] for item in vocabulary["item_id"]]
    assert dataset.manifest.events + sum(dataset.manifest.dropped.values()) == len(events)


def test_the_core_is_iterated(tmp_path):
    """Dropping item e leaves user 4 short, which leaves item d rare, and so on down to users 0 and 1."""
    log = pa.table({"user": list("0011223344"), "item": list("ababbccdde")})
    dataset = prepare(log, tmp_path, PrepareOptions(min_user_events=2, min_item_events=2))
    assert sorted(sequences(dataset)["user_id"].to_pylist()) == ["0", "1"]
    assert dataset.manifest.dropped == {"min_user_events": 3, "min_item_events": 3}


def test_the_hash_ignores_format_and_shard_size(tmp_path, monkeypatch):
    pyarrow.csv.write_csv(LOG, tmp_path / "log.csv")
    pq.write_table(LOG, tmp_path / "log.parquet", row_group_size=2)
    expected = prepare(LOG, tmp_path / "table", DEFAULTS).hash
    monkeypatch.setattr("seqrec.ingest.writing.SHARD_EVENTS", 1)
    logs = [tmp_path / "log.csv", str(tmp_path / "log.parquet"), LOG.to_pandas()[::-1]]
    for number, log in enumerate(logs):
        dataset = prepare(log, tmp_path / str(number), DEFAULTS)
        assert (dataset.hash, len(dataset.shards)) == (expected, 2)


def test_the_hash_sees_every_column(tmp_path):
    logs = [
        LOG,
        changed("user", list("uuuuww")),
        changed("item", list("azmczz")),
        changed("time", [5, 1, 2, 3, 9, 8]),
        changed("rating", [1, 2, 3, 4, 5, 1]),
        LOG.drop_columns("rating"),
    ]
    assert len({prepare(log, tmp_path / str(n), DEFAULTS).hash for n, log in enumerate(logs)}) == len(logs)


def test_a_used_folder_is_never_changed(tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    dataset = prepare(LOG, tmp_path / "out", DEFAULTS)
    before = state()
    assert prepare(LOG, tmp_path / "out", DEFAULTS) == dataset
    with pytest.raises(SeqrecError, match="another log"):
        prepare(LOG[:5], tmp_path / "out", DEFAULTS)
    for other in (tmp_path, tmp_path / "out" / "items.parquet"):
        with pytest.raises(SeqrecError, match="new or empty folder"):
            prepare(LOG, other, DEFAULTS)
    assert state() == before

    dataset.shards[0].unlink()
    with pytest.raises(SeqrecError, match="has lost part-00000"):
        prepare(LOG, tmp_path / "out", DEFAULTS)


def test_a_failure_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(SeqrecError, match="there is no file"):
        prepare("missing.csv", Path("out"), DEFAULTS)
    with (
        patch("seqrec.storage.Manifest.write", side_effect=OSError("No space left on device")),
        pytest.raises(SeqrecError, match="No space left"),
    ):
        prepare(LOG, Path("out"), DEFAULTS)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not UFREC.is_dir(), reason="the UFRec paper's data is not here")
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("yelp", (19_936, 14_587, 207_952)),
        ("sports", (35_598, 18_357, 296_337)),
        ("beauty", (22_363, 12_101, 198_502)),
        ("office", (4_905, 2_420, 53_258)),
    ],
)
def test_table_2_of_the_ufrec_paper(tmp_path, name, counts):
    manifest = prepare(UFREC / f"{name}.txt", tmp_path, DEFAULTS).manifest
    assert (manifest.users, manifest.items, manifest.events) == counts


def test_an_output_inside_the_logs_folder_is_refused(tmp_path):
    (tmp_path / "events.csv").write_text("user,item\n" + "a,x\na,y\na,z\n")
    with pytest.raises(seqrec.SeqrecError, match="read as part of the log"):
        seqrec.run(tmp_path, tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["events.csv"]
