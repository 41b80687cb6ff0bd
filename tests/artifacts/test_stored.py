"""Folders that an earlier seqrec wrote open, and answer as they did. tests/stored/make.py made them."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec.data.dataset import Dataset
from seqrec.settings import flat
from seqrec.storage.manifests import FORMAT_VERSION
from tests.stored import make

pytestmark = pytest.mark.xdist_group("stored")
both_tasks = pytest.mark.parametrize("task", ["ranking", "rating"])


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="v{}".format)
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "stored" / f"v{request.param}", tmp_path / "stored")


def assert_same_lists(found, expected):
    assert found.drop_columns("score") == expected.drop_columns("score")
    assert found["score"].to_pylist() == pytest.approx(expected["score"].to_pylist(), abs=1e-4)


@both_tasks
def test_a_run_gives_its_stored_lists_and_metrics(stored, task):
    run, lists = seqrec.load(stored / task), pq.read_table(stored / task / "recommendations.parquet")
    assert len(lists) == 600
    assert_same_lists(run.recommend(), lists)
    assert_same_lists(seqrec.load(run.path / "model").recommend(log=stored / "log.csv"), lists)
    for part in ("validation", "test"):
        assert flat(seqrec.evaluate(run)[part]) == pytest.approx(flat(run.metrics[part]), abs=1e-5)


@both_tasks
def test_a_run_gets_a_report_and_is_compared_with_a_new_one_on_its_dataset(stored, task, tmp_path):
    run, dataset = seqrec.load(stored / task), Dataset.open(stored / task / "dataset")
    scope, metric = ("all", "ndcg@10") if task == "ranking" else ("frozen", "rmse")
    seqrec.write_report(run)
    assert f"{run.metrics['test'][scope][metric]:.4f}" in (run.path / "report.html").read_text("utf-8")
    model, settings = ("popular", {}) if task == "ranking" else ("biasedmf", {"train.epochs": 1})
    new = seqrec.train(dataset, tmp_path / "new", model=model, task=task, settings=settings, report=False)
    (row,) = seqrec.compare(new, run, scopes=[scope]).rows
    assert row["value"] == pytest.approx(run.metrics["test"][scope][metric])


@both_tasks
def test_a_run_starts_a_warm_one(stored, task, tmp_path):
    log = pyarrow.csv.read_csv(stored / "log.csv")
    later = log.set_column(3, "time", pa.array(log["time"].to_numpy() + 100 * 86400))
    dataset = seqrec.prepare(pa.concat_tables([log, later]), tmp_path / "data", items=make.items())
    settings = {"train.epochs": 1, "train.learning_rate": 1e-9}
    warm = seqrec.train(dataset, tmp_path / "warm", from_run=stored / task, settings=settings, report=False)
    before = seqrec.evaluate(stored / task, dataset)
    assert warm.metrics["from"]["checksum"] == seqrec.load(stored / task).bundle.checksum
    scope, metric = ("all", "ndcg@10") if task == "ranking" else ("rolling", "rmse")
    assert warm.metrics["test"][scope][metric] == pytest.approx(before["test"][scope][metric], rel=0.1)


def test_an_export_and_the_items_details_are_read(stored):
    run, history = seqrec.load(stored / "ranking"), ["i3", "i4"]
    expected = run.recommend(history).select(["rank", "item_id", "score", "fallback"])
    assert_same_lists(seqrec.load_export(stored / "export").recommend(history), expected)
    odd = run.recommend(history, k=25, seen="keep", where={"genre": "odd"})
    assert sorted(odd["title"].to_pylist()) == sorted(f"Item {item}" for item in range(1, 24, 2))
