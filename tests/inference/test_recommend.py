import csv
import json
import math
import shutil
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec import SeqrecError
from tests.helpers import QUICK, as_log, random_lists


def by_user(table):
    lists = defaultdict(list)
    for row in table.to_pylist():
        lists[row["user_id"]].append(row["item_id"])
        assert row["rank"] == len(lists[row["user_id"]])
    return lists


@pytest.fixture(scope="module")
def histories(shop_run):
    ids = pq.read_table(shop_run.path / "dataset/items.parquet")["item_id"].to_pylist()
    rows = pq.read_table(shop_run.path / "dataset/sequences").to_pylist()
    return {row["user_id"]: [ids[item] for item in row["items"]] for row in rows}


@pytest.mark.parametrize(("seen", "scope"), [("keep", "all"), ("drop", "unseen")])
def test_metrics_counted_from_the_lists_equal_the_runs(shop_run, histories, seen, scope):
    tested = {user: items for user, items in histories.items() if len(items) >= 3}
    log = pa.Table.from_pylist(
        [{"user": user, "item": item} for user, items in tested.items() for item in items[:-1]]
    )
    lists = by_user(shop_run.recommend(log=log, k=20, seen=seen))
    ranks = [lists[user].index(items[-1]) + 1 for user, items in tested.items() if items[-1] in lists[user]]
    assert shop_run.metrics["users"] == len(tested)
    for k in (5, 10, 20):
        for name, gain in {
            "hr": lambda _: 1,
            "ndcg": lambda r: 1 / math.log2(r + 1),
            "mrr": lambda r: 1 / r,
        }.items():
            counted = sum(gain(rank) for rank in ranks if rank <= k) / len(tested)
            assert shop_run.metrics["test"][scope][f"{name}@{k}"] == pytest.approx(counted, abs=1e-12)


def test_every_way_of_asking_gives_the_same_list(shop_run, shop_log, histories):
    stored = by_user(pq.read_table(shop_run.path / "recommendations.parquet"))
    assert stored.keys() == histories.keys()
    assert by_user(shop_run.recommend(log=shop_log)) == stored
    for user in list(histories)[:5]:
        assert by_user(shop_run.recommend(user=user)) == {user: stored[user]}
        assert by_user(shop_run.recommend(histories[user])) == {None: stored[user]}


def test_evaluate_repeats_the_metrics_and_matches_items_by_id(shop_run, histories, tmp_path):
    assert seqrec.evaluate(shop_run)["test"] == shop_run.metrics["test"]
    events = [{"user": user, "item": item} for user, items in histories.items() for item in items]
    shifted = seqrec.prepare(
        pa.Table.from_pylist([{"user": "new", "item": "!first"}, *events]), tmp_path / "other"
    )
    assert seqrec.evaluate(shop_run, shifted)["test"] == shop_run.metrics["test"]


def test_evaluate_scores_no_event_that_the_model_was_trained_on(tmp_path, caplog):
    lists = random_lists(20, 30, 6, 9)
    older = [items[:-2] for items in lists[:12]] + lists[12:]
    run = seqrec.run(as_log(older), tmp_path / "run", model="transitions", refit=True, report=False)
    whole, fresh, stale = (
        seqrec.prepare(as_log(log), tmp_path / str(len(log))) for log in (lists, lists[:12], older[:9])
    )
    found, expected = seqrec.evaluate(run, whole), seqrec.evaluate(run, fresh)
    assert found["users"] == 12 and found["test"]["all"] == pytest.approx(expected["test"]["all"])
    with pytest.raises(SeqrecError, match="was trained on all the"):
        seqrec.evaluate(run, stale)
    assert "honest only" not in caplog.text
    assert seqrec.evaluate(run.model_folder, whole)["users"] == 20 and "honest only" in caplog.text


@pytest.mark.parametrize("model", ["popular", "sasrec"])
@pytest.mark.parametrize("seen", ["keep", "drop"])
def test_seen_items_are_offered_by_default_only_where_users_repeat(model, seen, tmp_path, caplog):
    """Shoppers buy their few staples again among other things; viewers see each film once."""
    rng, tastes = np.random.default_rng(0), 1 / np.arange(3, 63)
    lists = [rng.choice(60, 10, replace=False, p=tastes / tastes.sum()) for _ in range(200)]
    if seen == "keep":
        lists = [np.where(rng.random(10) < 0.5, rng.choice(items[:3], 10), items) for items in lists]
    with caplog.at_level("INFO", "seqrec"):
        settings = QUICK if model == "sasrec" else {}
        run = seqrec.run(as_log(lists), tmp_path / "run", model=model, settings=settings, refit=False)
    assert f"Lists will {seen} the items" in caplog.text
    assert ("i3" in run.recommend(["i3"], k=60)["item_id"].to_pylist()) == (seen == "keep")


def test_unknown_items_are_skipped_and_named(shop_run, histories, caplog):
    known = next(iter(histories.values()))
    assert shop_run.recommend([*known, "no such thing"]) == shop_run.recommend(known)
    assert "'no such thing'" in caplog.text


def test_a_log_of_other_ids_is_refused_and_leaves_no_file(shop_run, tmp_path):
    with pytest.raises(SeqrecError, match="knows no item of this log"):
        shop_run.write_recommendations(tmp_path / "lists.csv", log=as_log(random_lists(30, 9, 4, 4)))
    assert not list(tmp_path.iterdir())


def test_ids_stay_exact_in_parquet_and_cannot_run_in_a_spreadsheet(tmp_path):
    ids = ["007", "7", "7.0", "NA", "-5", "=1+1", "@cmd", 'a,"b"', "日本"]
    log = pa.Table.from_pylist([{"user": user, "item": item} for user in ids for item in ids * 2])
    run = seqrec.run(log, tmp_path / "run", model="popular", seen="keep")
    lists = by_user(pq.read_table(run.path / "recommendations.parquet"))
    assert {user: set(items) for user, items in lists.items()} == {user: set(ids) for user in ids}
    run.write_recommendations(tmp_path / "lists.csv", seen="keep")
    rows = list(csv.DictReader((tmp_path / "lists.csv").read_text(encoding="utf-8-sig").splitlines()))
    guarded = {f"'{name}" if name[0] in "=@" else name for name in ids}
    assert {row["user_id"] for row in rows} == {row["item_id"] for row in rows} == guarded


def test_a_moved_run_works_and_its_model_needs_no_dataset(tmp_path):
    expected = seqrec.run(as_log(random_lists(20, 30, 4, 8)), tmp_path / "run", settings=QUICK).recommend()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert seqrec.load(moved).recommend() == expected
    shutil.rmtree(moved / "dataset")
    assert len(seqrec.load(moved).recommend(["i1"])) == 10
    with pytest.raises(SeqrecError, match="no longer at"):
        seqrec.load(moved).recommend()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model/weights.safetensors", "junk", "damaged"),
        ("model/items.json", '["one"]', "damaged"),
        ("manifest.json", json.dumps({"kind": "run", "format_version": 99}), "upgrade seqrec"),
    ],
)
def test_a_damaged_run_is_refused(shop_run, tmp_path, file, content, message):
    copy = shutil.copytree(shop_run.path, tmp_path / "copy")
    (copy / file).write_text(content)
    with pytest.raises(SeqrecError, match=message):
        seqrec.load(copy).recommend()


def test_a_fresh_log_is_read_with_the_training_logs_columns(tmp_path):
    lists = random_lists(20, 30, 4, 8)
    log = as_log(lists).rename_columns(["who", "what"])
    newest_first = log.append_column("when", [list(range(len(log)))])[::-1]
    run = seqrec.run(newest_first, tmp_path / "run", settings=QUICK, user="who", item="what", time="when")
    assert run.recommend(log=newest_first) == run.recommend(log=as_log(lists)) == run.recommend()
    with pytest.raises(SeqrecError, match="name it with --user-column"):
        run.recommend(log=log.rename_columns(["x", "what"]))


def test_lists_replace_only_lists(shop_run, shop_log, tmp_path):
    for k in (1, 2):
        shop_run.write_recommendations(tmp_path / "lists.parquet", k=k)
    assert len(pq.read_table(tmp_path / "lists.parquet")) == 2 * 601
    for precious in (shop_log, shop_run.path / "dataset/items.parquet"):
        with pytest.raises(SeqrecError, match="holds something other"):
            shop_run.write_recommendations(precious)


def test_titles_stand_beside_the_ids(tmp_path):
    items = pa.table({"item": ["i0", "i1"], "title": ["Zero", "One"]})
    run = seqrec.run(as_log([[0, 1, 2, 0]] * 3), tmp_path / "run", model="popular", seen="keep", items=items)
    written = pq.read_table(run.path / "recommendations.parquet").to_pylist()
    assert {row["item_id"]: row["title"] for row in written} == {"i0": "Zero", "i1": "One", "i2": None}
    assert run.samples(seen="keep")[0][1] == ["i0: Zero", "i1: One", "i2", "i0: Zero"]
    (run.path / "dataset").rename(tmp_path / "moved")
    assert seqrec.load(run.path).recommend(["i0"]).column_names == [
        "user_id",
        "rank",
        "item_id",
        "score",
        "title",
        "fallback",
    ]
