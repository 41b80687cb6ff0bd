"""Folders that an earlier seqrec wrote open, and answer as they did. tests/stored/make.py made them."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec import storage
from seqrec.artifacts.manifests import (
    ExportManifest,
    ModelManifest,
    PublicationManifest,
    RunManifest,
    SweepManifest,
)
from seqrec.data.dataset import Dataset
from seqrec.data.manifest import DatasetManifest
from seqrec.inference.sweep import Sweep
from seqrec.settings import flat
from seqrec.storage.manifests import FORMAT_VERSION
from seqrec.storage.sealed import Sealed
from tests.stored import make

pytestmark = pytest.mark.xdist_group("stored")
STORED = Path(__file__).parents[1] / "stored"
both_tasks = pytest.mark.parametrize("task", ["ranking", "rating"])


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="v{}".format)
def stored(request, tmp_path):
    return shutil.copytree(STORED / f"v{request.param}", tmp_path / "stored")


def assert_same_lists(found, expected):
    assert found.drop_columns("score") == expected.drop_columns("score")
    assert found["score"].to_pylist() == pytest.approx(expected["score"].to_pylist(), abs=1e-4)


def assert_answers_as_it_did(stored, folder, path=None):
    then = pq.read_table(stored / "lists.parquet").filter(pc.field("folder") == folder)
    answers = make.lists(path or stored / folder)
    assert answers.keys() == set(then["question"].to_pylist())
    for question, found in answers.items():
        assert_same_lists(found, then.filter(pc.field("question") == question).select(found.column_names))


@pytest.mark.parametrize(
    "folder", ["ranking", "rating", "tuned", "published", "export", "rating-export", "published-export"]
)
def test_a_folder_gives_the_lists_that_its_writer_gave(stored, folder):
    assert_answers_as_it_did(stored, folder)


def test_a_model_of_each_kind_gives_the_lists_that_its_writer_gave(stored, subtests):
    shutil.unpack_archive(stored / "models.zip", stored)
    kinds = sorted(folder.name for folder in (stored / "models").iterdir())
    assert len(kinds) > 20
    for kind in kinds:
        with subtests.test(kind):
            assert_answers_as_it_did(stored, f"models/{kind}")


def test_every_manifest_is_written_again_byte_for_byte(stored):
    types = (DatasetManifest, ModelManifest, ExportManifest, RunManifest, SweepManifest, PublicationManifest)
    by_kind, met = {of_kind.kind: of_kind for of_kind in types}, set()
    for path in sorted(stored.rglob("manifest.json")):
        before, folder = path.read_bytes(), path.parent
        manifest = by_kind[storage.kind_of(folder)].read(folder)
        path.unlink()
        (manifest.seal if isinstance(manifest, Sealed) else manifest.write)(folder)
        assert path.read_bytes() == before, path
        met.add(manifest.kind)
    assert met == by_kind.keys()


def test_a_published_folder_is_rolled_back_and_takes_another_round(stored):
    place = stored / "published"
    first, second = sorted((place / "versions").iterdir())
    assert_same_lists(seqrec.load(place).recommend(), pq.read_table(second / "recommendations.parquet"))
    assert seqrec.rollback(place).path == first
    assert_answers_as_it_did(stored, f"published/versions/{first.name}", place)

    before = storage.read_json(place / "manifest.json")["rounds"]
    seqrec.retrain(make.grown(3), place, items=make.items(), **make.ROUND)
    *earlier, last = storage.read_json(place / "manifest.json")["rounds"]
    assert all(now.items() >= then.items() for now, then in zip(earlier, before, strict=True))
    assert (last["against"], last["warm"]) == (first.name, True)


def test_a_sweep_is_known_again_and_reported(stored):
    run = seqrec.run(stored / "log.csv", stored / "tuned", grid=make.GRID, **make.SASREC)
    assert_answers_as_it_did(stored, "tuned")
    assert Sweep.open(run.path / "sweep").trials["status"].to_pylist() == ["finished"] * 2
    assert "the winner of a sweep" in seqrec.write_report(run).read_text("utf-8")


def test_an_unfinished_run_goes_on_from_its_checkpoint(stored):
    run = seqrec.run(stored / "log.csv", stored / "unfinished", **make.SASREC)
    assert run.metrics["resumed_from_step"] > 0
    assert len(run.metrics["epochs"]) == 3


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
