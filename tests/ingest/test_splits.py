import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import seqrec
from seqrec import SeqrecError
from tests.helpers import DATA, as_log


def users_of(dataset):
    return pq.read_table(dataset.path / "sequences").to_pylist()


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 50)), min_size=3, max_size=150)
)
def test_time_is_the_default_and_cuts_everyone_at_the_nearest_times(events):
    times = sorted(time * 10**6 for _, _, time in events)
    assume(len(set(times)) >= 3)
    with tempfile.TemporaryDirectory() as folder:
        log = pa.table(dict(zip(["user", "item", "time"], zip(*events, strict=True), strict=True)))
        dataset = seqrec.prepare(log, Path(folder) / "data")
        split, users = dataset.manifest.split, users_of(dataset)
    distinct = sorted(set(times))
    test_from = min(distinct[2:], key=lambda time: abs(times.index(time) - 0.9 * len(times)))
    goal = times.index(test_from) - 0.05 * len(times)
    validation_from = min(
        distinct[1 : distinct.index(test_from)], key=lambda time: abs(times.index(time) - goal)
    )
    if 2 * times.index(validation_from) < len(times):
        assert split.name == "leave-one-out"
        return
    assert (split.name, split.validation_from, split.test_from) == (
        "time",
        validation_from,
        test_from,
    )
    for user in users:
        assert user["train_end"] == sum(time < validation_from for time in user["timestamps"])
        assert user["validation_end"] == sum(time < test_from for time in user["timestamps"])
    early = [event for event in events if event[2] * 10**6 < validation_from]
    for role, name in enumerate(["new_users", "new_items"]):
        assert getattr(split, name) == len(
            {event[role] for event in events} - {event[role] for event in early}
        )
    assert sum(len(user["items"]) for user in users) == len(events)


def test_user_fraction_gives_each_user_three_parts(tmp_path):
    dataset = seqrec.prepare(
        as_log([range(n) for n in (1, 2, 3, 4, 10, 25)]), tmp_path / "data", split="user-fraction"
    )
    ends = {len(user["items"]): (user["train_end"], user["validation_end"]) for user in users_of(dataset)}
    assert ends == {1: (1, 1), 2: (2, 2), 3: (1, 2), 4: (1, 2), 10: (6, 7), 25: (15, 17)}


@pytest.mark.parametrize("times", [[1, 1, 1, 2, 2], [1, 2, 3, 3, 3]])
def test_mostly_tied_times_are_not_split_by_time(times, tmp_path, caplog):
    log = pa.table({"user": ["a"] * 5, "item": list("vwxyz"), "time": times})
    with pytest.raises(SeqrecError, match="--split leave-one-out"):
        seqrec.prepare(log, tmp_path / "data", split="time")
    assert seqrec.prepare(log, tmp_path / "data").manifest.split.name == "leave-one-out"
    assert "have the same time" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "007::010::4.5::20\n007::9::0::10\n",
        "user::item::rating::time\n007::010::4.5::20\r\n\r\n007::9::0::10",
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n007\t010\t4.5\t20\n007\t9\t0\t10.0\n",
    ],
    ids=["colons", "colons with a header", "RecBole"],
)
def test_ratings_and_times_travel_through_prepare(text, tmp_path):
    (tmp_path / "log").write_text(text)
    dataset = seqrec.prepare(tmp_path / "log", tmp_path / "data", split="leave-one-out")
    (user,) = users_of(dataset)
    assert (user["user_id"], user["ratings"], user["timestamps"]) == ("007", [0, 4.5], [10**7, 2 * 10**7])
    assert dataset.item_ids().take(user["items"]).to_pylist() == ["9", "010"]
    assert dataset.manifest.ratings["training"].model_dump() == {
        "mean": 2.25,
        "deviation": 2.25,
        "low": 0,
        "high": 4.5,
    }


def test_double_colons_inside_the_ids_of_a_csv_stay_there(tmp_path):
    (tmp_path / "log.csv").write_text("user,item\nfe80::1,a::b\nfe80::2,a::c\n")
    assert seqrec.prepare(tmp_path / "log.csv", tmp_path / "data").item_ids().to_pylist() == ["a::b", "a::c"]


def test_movietweetings_has_its_published_counts(tmp_path):
    path = DATA / "ratings/movietweetings-100k/ratings.dat"
    if not path.exists():
        pytest.skip("the data is absent")
    manifest = seqrec.prepare(path, tmp_path / "data").manifest
    assert (manifest.users, manifest.items, manifest.events) == (16_554, 10_506, 100_000)
    assert manifest.split.test_events == 10_000
