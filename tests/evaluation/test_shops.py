"""Orders, funnels and sessions are judged on the lists that would be served."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import seqrec
from seqrec.data.overlap import scored_events
from seqrec.recipes import load_config, recipe_names
from tests.helpers import QUICK, quick, task_of
from tests.models.test_contract import planted_items, planted_log

RETAIL = Path(__file__).parents[3] / "shared/data/logs/online_retail.csv.gz"
START = 1_600_000_000


def orders(pick, users=300):
    rng = np.random.default_rng(0)
    rows = [
        {"user": user, "item": item, "order": f"{user}-{order}", "time": START + 86_400 * order + user}
        for user in range(users)
        for order in range(rng.integers(3, 7))
        for item in sorted(pick(rng, user))
    ]
    return pa.Table.from_pylist(rows)


def test_nothing_is_learned_from_random_baskets_that_are_sorted_by_item(tmp_path):
    log = orders(lambda rng, _: rng.choice(100, 12, replace=False).tolist())
    settings = QUICK | {"train.epochs": 4, "train.learning_rate": 0.02}

    def score(name, model, **options):
        chosen = {"model": model, "settings": settings if model == "sasrec" else {}, "report": False}
        dataset = seqrec.prepare(log, tmp_path / f"data-{name}", split="leave-one-out", **options)
        return seqrec.train(dataset, tmp_path / name, **chosen).metrics["test"]["all"]["recall@10"]

    chance = score("popular", "popular")
    assert score("network", "sasrec") == pytest.approx(chance, abs=0.02)
    assert score("lines", "sasrec", basket="none", ties="ordered") > 2 * chance


def next_order_scores(log, tmp_path, **options):
    """Recall@10 and NDCG@10 by `metrics.json`, and by hand from lists that know all but the last order."""
    run = seqrec.run(log, tmp_path / "run", split="leave-one-out", refit=False, report=False, **options)
    marked = duckdb.sql(
        """select *, (time, "order") = max((time, "order")) over whose as last,
        count(distinct "order") over whose as orders from log window whose as (partition by "user")"""
    ).to_arrow_table()
    before = duckdb.from_arrow(marked).filter("not last").select('"user", item, "order", time')
    lists = run.recommend(log=before.to_arrow_table(), seen="keep", k=10).to_pylist()
    ranks = {(row["user_id"], row["item_id"]): row["rank"] for row in lists}
    last = duckdb.from_arrow(marked).filter("last and orders >= 3")
    scores = []
    for user, items in last.aggregate('"user"::text, list(distinct item::text)').fetchall():
        hits = np.array([ranks[user, item] for item in items if (user, item) in ranks])
        ideal = (1 / np.log2(np.arange(min(len(items), 10)) + 2)).sum()
        scores.append((len(hits) / len(items), (1 / np.log2(hits + 1)).sum() / ideal))
    assert run.metrics["users"] == len(scores)
    return (
        [run.metrics["test"]["all"][name] for name in ("recall@10", "ndcg@10")],
        np.mean(scores, axis=0),
        run,
    )


def test_the_metrics_are_those_of_lists_served_before_the_last_order(tmp_path):
    log = orders(lambda rng, user: ((user % 6 * 10 + rng.zipf(1.5, rng.integers(1, 15))) % 60).tolist())
    log = log.set_column(0, "user", log["user"].cast("string")).set_column(
        1, "item", log["item"].cast("string")
    )
    stated, counted, run = next_order_scores(log, tmp_path, model="sasrec", settings=QUICK)
    assert stated == pytest.approx(counted, abs=1e-9) and stated[1] > 0.2
    apart = run.metrics["test_apart"]
    assert apart["repeats"]["all"]["hr@10"] > 0 == apart["repeats"]["unseen"]["hr@10"]
    assert apart["discoveries"]["unseen"]["ndcg@10"] > apart["discoveries"]["all"]["ndcg@10"]
    assert apart["repeats"]["events"] + apart["discoveries"]["events"] == apart["per_event"]["events"]


@pytest.mark.skipif(not RETAIL.exists(), reason="needs Online Retail")
def test_so_they_are_on_online_retail(tmp_path):
    log = duckdb.sql(
        f"""select CustomerID::int::text as "user", StockCode as item, InvoiceNo as "order",
        min(InvoiceDate) over (partition by InvoiceNo) as time
        from '{RETAIL}' where Quantity > 0 and CustomerID is not null"""
    ).to_arrow_table()
    stated, counted, _ = next_order_scores(log, tmp_path, model="ownitems")
    assert stated == pytest.approx(counted, abs=0.002)  # a tie counts against the target
    assert stated[1] > 0.3


@pytest.fixture(scope="module")
def funnel(tmp_path_factory):
    """Each purchase follows a view of its item, and is followed by a view of the item 0."""
    rng = np.random.default_rng(0)
    steps = [
        (user, *event)
        for user in range(200)
        for item in rng.choice(np.arange(1, 30), 4, replace=False)
        for event in [(item, "view"), (item, "buy"), (0, "view")]
    ]
    log = pa.Table.from_pylist([dict(zip(("user", "item", "event"), step, strict=True)) for step in steps])
    settings = QUICK | {"train.epochs": 10, "train.batch_targets": 32, "train.learning_rate": 0.02}
    out = tmp_path_factory.mktemp("funnel") / "run"
    return seqrec.run(log, out, model="sasrec", settings=settings, target_events="buy", refit=False)


def test_only_purchases_are_trained_and_scored_and_a_view_is_not_seen(funnel):
    metrics = funnel.metrics
    assert metrics["epochs"][0]["targets"] == funnel.dataset.manifest.split.training_targets == 400
    assert metrics["counts"]["test"]["events"] == 200
    assert metrics["test"]["unseen"]["mrr@10"] > 0.9
    assert "repeats" not in metrics["test_apart"]


def test_a_request_tells_views_from_purchases(funnel, tmp_path):
    events = [{"item": i, "type": kind} for i, kind in [(3, "view"), (3, "Buy"), (0, "view"), (7, "view")]]
    for model in (funnel, seqrec.load_export(seqrec.export(funnel, tmp_path / "onnx"))):
        offered = [
            str(item) for item in model.recommend(events=events, k=30, seen="drop")["item_id"].to_pylist()
        ]
        assert offered[0] == "7" and "3" not in offered and len(offered) == 29


def test_first_clicks_are_apart_and_slices_follow_the_history(tmp_path):
    sessions = {
        "train": [[1, 2, 3, 4]] * 40 + [[1, 2]],
        "validation": [[1, 2]],
        "test": [[1, 2, 3, 4], [1, 9], [2]],
    }
    rows = [
        {"session": f"{part}{number}", "item": item, "part": part}
        for part, some in sessions.items()
        for number, items in enumerate(some)
        for item in items
    ]
    options = {"split_column": "part", "model": "transitions", "refit": False}
    run = seqrec.run(pa.Table.from_pylist(rows), tmp_path / "run", **options)
    apart = run.metrics["test_apart"]
    assert (run.metrics["users"], run.metrics["counts"]["test"]["events"]) == (2, 4)
    assert (run.metrics["test"]["all"]["hr@5"], apart["per_event"]["all"]["hr@5"]) == (0.5, 0.75)
    assert (apart["first_events"]["events"], apart["first_events"]["all"]["hr@5"]) == (3, 1)
    scores = duckdb.read_parquet(str(run.path / "scores.parquet")).filter("part = 'test'")
    assert sorted(scores.select("history").fetchall()) == [(1,), (1,), (2,), (3,)]
    assert "First events" in (run.path / "report.html").read_text()


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """With baskets, some of them longer than a window, and with views."""
    log = planted_log().sort_by([("user", "ascending"), ("time", "ascending")])[:500]
    rng = np.random.default_rng(0)
    log = log.append_column("order", [np.cumsum(rng.random(len(log)) < 0.4)])
    log = log.append_column("event", [rng.choice(["buy", "view"], len(log), p=[0.7, 0.3])])
    folder = tmp_path_factory.mktemp("planted") / "data"
    return seqrec.prepare(log, folder, items=planted_items(), target_events="buy", split="leave-one-out")


@pytest.mark.parametrize("recipe", recipe_names())
def test_every_recipe_trains_on_baskets_and_views(recipe, planted, tmp_path):
    settings = quick(recipe) | {"task": task_of(recipe)}
    if load_config(recipe, settings).learns:
        settings |= {"train.epochs": 1} | ({"model.max_len": 4} if "model.max_len" in settings else {})
    metrics = seqrec.train(planted, tmp_path / "run", model=recipe, settings=settings, report=False).metrics
    split = planted.manifest.split
    assert metrics["counts"]["test"]["events"] == {"ranking": split.test_targets}.get(
        task_of(recipe), split.test_events
    )


def test_an_item_without_a_training_event_is_one_item_and_can_be_repeated(tmp_path):
    rows = [
        {"user": user, "item": item, "order": f"{user}-{order}"}
        for user in range(5)
        for order, items in enumerate([["a", "b"], ["a", "new"], ["a", "new", "new"]])
        for item in items
    ]
    metrics = seqrec.run(pa.Table.from_pylist(rows), tmp_path / "run", model="popular", report=False).metrics
    assert metrics["test"]["all"]["recall@10"] == 0.5
    assert "discoveries" not in metrics["test_apart"]


def newcomers(count, time):
    return [{"user": f"new{time}-{n}", "item": n % 9, "time": time + n} for n in range(count)]


def regulars(count, time, visits):
    rng = np.random.default_rng(time)
    return [
        {"user": f"u{n % count}", "item": int(rng.integers(9)), "time": time + n}
        for n in range(count * visits)
    ]


def test_a_validation_part_of_newcomers_alone_is_refused(tmp_path):
    log = regulars(40, START, 20) + newcomers(90, START + 10**4) + regulars(40, START + 10**5, 2)
    with pytest.raises(seqrec.SeqrecError, match="validation part has no event to predict"):
        seqrec.run(pa.Table.from_pylist(log), tmp_path / "run", model="sasrec")


def test_a_round_waits_for_users_whom_the_gate_can_score(tmp_path):
    log, options = regulars(40, START, 20), {"model": "popular", "report": False}
    seqrec.retrain(pa.Table.from_pylist(log), tmp_path / "published", **options)
    log += newcomers(200, START + 10**4) + regulars(1, START + 10**5, 1)
    assert seqrec.retrain(pa.Table.from_pylist(log), tmp_path / "published", **options).outcome == "waiting"


def test_runs_with_and_without_first_events_apart_are_compared_on_one_dataset(tmp_path):
    log = regulars(40, START, 20) + newcomers(9, START + 10**4)
    options = {"model": "popular", "report": False, "refit": False}
    old = seqrec.run(pa.Table.from_pylist(log[:400]), tmp_path / "old", **options)
    new = seqrec.run(pa.Table.from_pylist(log), tmp_path / "new", **options)
    assert ["first_events" in run.metrics["protocol"] for run in (old, new)] == [False, True]
    assert seqrec.compare(old, new, dataset=new.dataset).users == 40


@pytest.mark.parametrize("column", ["user", "item"])
def test_ids_that_lost_their_decimal_point_hide_no_leak(tmp_path, column):
    rows = [row | {"user": row["user"][1:], "item": str(row["item"])} for row in regulars(40, START, 5)]
    log = pa.Table.from_pylist([row | {column: f"{row[column]}.0"} for row in rows])
    options = {"split": "leave-one-out"}
    old = seqrec.run(log, tmp_path / "run", model="popular", float_ids="keep", report=False, **options)
    dataset = seqrec.prepare(log, tmp_path / "data", float_ids="whole", **options)
    with pytest.raises(seqrec.SeqrecError, match="trained on all the"):
        seqrec.evaluate(old, dataset)
    if column == "item":
        with pytest.raises(seqrec.SeqrecError, match="knows no item"):
            seqrec.evaluate(old.path / "model", dataset)


def test_order_lines_with_times_of_their_own_hide_no_leak(tmp_path):
    log = orders(lambda rng, _: rng.choice(30, 4, replace=False).tolist(), users=20)
    log = log.set_column(3, "time", [log["time"].to_numpy() + np.arange(len(log)) % 4])
    readings = [{"split": "leave-one-out"}, {"split": "leave-one-out", "basket": "none", "ties": "ordered"}]
    for number, (first, second) in enumerate([readings, readings[::-1]]):
        run = seqrec.run(log, tmp_path / f"run{number}", model="popular", report=False, **first)
        with pytest.raises(seqrec.SeqrecError, match="trained on all the"):
            seqrec.evaluate(run, seqrec.prepare(log, tmp_path / f"data{number}", **second))


def test_views_are_not_counted_as_left_to_score(funnel):
    dataset = funnel.dataset
    assert scored_events(dataset, np.zeros(200, int)) == {"validation": 200, "test": 200}
    assert scored_events(dataset, np.full(200, 11)) == {"validation": 0, "test": 0}  # a view is left
