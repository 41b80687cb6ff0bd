import csv
import logging
import shutil
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import stats

import seqrec
from seqrec import SeqrecError, cli
from seqrec.evaluation.evaluator import score
from seqrec.report.scores import outcomes_of
from tests.helpers import QUICK, as_log, blocks, quick, random_lists


@pytest.fixture(scope="module")
def runs(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    recipes = {"popular": {}, "transitions": {}}
    recipes |= {f"sasrec-{seed}": {"seed": seed, "settings": QUICK | {"train.epochs": 1}} for seed in (0, 1)}
    return {
        name: seqrec.train(shop, folder / name, model=name.partition("-")[0], report=False, **options)
        for name, options in recipes.items()
    }


@pytest.mark.parametrize("split", ["time", "user-fraction"])
def test_the_stored_scores_give_every_metric_and_slices_share_them_out(
    split, shop_log, tmp_path, monkeypatch
):
    monkeypatch.setattr("seqrec.ingest.writing.SHARD_EVENTS", 300)
    dataset = seqrec.prepare(shop_log, tmp_path / "data", split=split)
    run = seqrec.train(dataset, tmp_path / "run", model="transitions", report=False)
    for part in ("validation", "test"):
        outcomes = outcomes_of(run, part)
        assert len(outcomes.sizes) == run.metrics["counts"][part]["users"]
        for scope, metrics in run.metrics[part].items():
            assert {name: outcomes.per_user(scope, name).mean() for name in metrics} == pytest.approx(metrics)
    np.testing.assert_equal(outcomes.columns, score(run.bundle, dataset, "test").columns)

    ends = pq.read_table(dataset.path / "sequences")["validation_end"].to_numpy()
    firsts = np.unique(outcomes.columns["user"], return_index=True)[1]
    places = np.arange(len(outcomes)) - firsts[outcomes.owners]
    grown = outcomes.columns["history"] - np.maximum(ends, 1)[outcomes.columns["user"]]
    assert (grown == places * (split == "time")).all()  # its length when the list was made
    short, long = (slices := outcomes.by("history", [0, 5])).values()
    assert list(slices) == ["0-4", "5+"]
    assert short.columns["history"].max() == long.columns["history"].min() - 1 == 4
    assert sum(map(len, outcomes.by("popularity").values())) == len(outcomes) == len(short) + len(long)


def test_coverage_counts_the_items_in_the_top_ten(runs):
    found = runs["popular"].metrics["coverage"]
    counts = runs["popular"].bundle.ranker.counts
    assert found["all"] == {
        "items": 10,
        "share": 10 / len(counts),
        "top_percent_share": len(counts) // 100 / 10,
    }
    assert found["unseen"]["items"] > 10


def test_p_values_equal_scipys_on_the_stored_ranks_and_need_no_model(runs, tmp_path):
    ranks = []
    for name in ("sasrec-0", "sasrec-1"):
        shutil.copytree(runs[name].path, tmp_path / name, ignore=shutil.ignore_patterns("model"))
        table = pq.read_table(tmp_path / name / "scores.parquet", filters=[("part", "=", "test")])
        ranks.append(table["rank_unseen"].to_numpy().astype(float))
    found = seqrec.compare(*sorted(tmp_path.iterdir()), metrics="NDCG@10, hr@3", scopes="unseen")
    gains = [((r > 0) & (r <= 10)) / np.log2(r.clip(1) + 1) for r in ranks]
    hits = [((r > 0) & (r <= 3)).astype(float) for r in ranks]
    expected = [stats.ttest_rel(new, old).pvalue for old, new in (gains, hits)]
    assert found.table["p"].to_pylist() == pytest.approx(expected)
    assert min(found.table["p_holm"].to_pylist()) == pytest.approx(min(2 * min(expected), 1))
    assert (found.rows[0]["baseline"], found.rows[0]["system"], found.users) == ("sasrec-0", "sasrec-1", 601)
    assert "one seed each" in found.notes[0]


def test_seeds_form_one_system_but_a_repeated_seed_does_not(runs):
    first, second, better = runs["sasrec-0"], runs["sasrec-1"], runs["transitions"]
    (row,) = seqrec.compare(first, better, second, scopes=["all"], part="validation").rows
    assert (row["system"], row["seeds"], row["baseline"], row["baseline_seeds"]) == (
        "transitions",
        1,
        "sasrec",
        2,
    )
    mean = np.mean([run.metrics["validation"]["all"]["ndcg@10"] for run in (first, second)])
    assert (row["baseline_value"], row["verdict"]) == (pytest.approx(mean), "better")
    (row,) = seqrec.compare(first, second, first, second).rows
    assert (row["seeds"], row["difference"], row["p"], row["verdict"]) == (2, 0, 1, "unclear")


def test_a_lower_error_is_better(rated_run, tmp_path):
    settings = quick("biasedmf") | {"train.epochs": 1}
    weak = seqrec.train(
        rated_run.dataset, tmp_path, model="biasedmf", task="rating", settings=settings, report=False
    )
    found = seqrec.compare(weak, rated_run, scopes=["rolling"], metrics=["rmse", "mae"])
    assert found.better and not seqrec.compare(rated_run, weak, scopes=["rolling"]).better
    assert [row["metric"] for row in found.rows] == ["rmse", "mae"]
    for row in found.rows:
        assert row["value"] == pytest.approx(rated_run.metrics["test"]["rolling"][row["metric"]])
        assert row["low"] < row["difference"] < row["high"] < 0


def test_other_data_and_another_task_are_refused(runs, shop_log, rated_run, tmp_path):
    other = seqrec.prepare(shop_log, tmp_path / "data", split="time")
    old, new = runs["popular"], seqrec.train(other, tmp_path / "run", model="transitions", report=False)
    with pytest.raises(SeqrecError, match=r"split \(leave-one-out, against time\) and dataset .*--dataset"):
        seqrec.compare(old, new)
    with pytest.raises(SeqrecError, match=r"task \(ranking, against rating\);"):
        seqrec.compare(old, rated_run, dataset=other)


def test_on_one_dataset_no_model_is_scored_on_what_it_was_trained_on(tmp_path, caplog):
    """The older log lacks the last two events of the first 30 users. Its model is refitted on all of it."""
    lists = random_lists(50, 30, 6, 9)
    older = [items[:-2] for items in lists[:30]] + lists[30:]
    old, new = (
        seqrec.run(as_log(log), tmp_path / name, model=name, refit=True, report=False)
        for name, log in (("transitions", older), ("popular", lists))
    )
    found = seqrec.compare(old, new, dataset=new.dataset, scopes="all")
    assert found.users == 30 and "20 of 50 users are left out" in caplog.text
    newer = seqrec.prepare(as_log(lists[:30]), tmp_path / "newer")
    expected = seqrec.evaluate(old, newer)["test"]["all"]["ndcg@10"]
    assert found.rows[0]["baseline_value"] == pytest.approx(expected)
    with pytest.raises(SeqrecError, match="that a model was trained on; prepare a log that has newer"):
        seqrec.compare(old, new, dataset=newer)


def test_each_pair_has_its_note_on_seeds_and_only_counting_models_are_steady(runs, shop, tmp_path):
    eals = seqrec.train(shop, tmp_path, model="eals", settings={"model.dim": 2}, report=False)
    lone, borrowed = seqrec.compare(eals, runs["popular"], runs["sasrec-0"], runs["sasrec-1"]).notes
    assert "one seed each" in lone and borrowed.startswith("Only one seed of eals")
    assert not seqrec.compare(runs["popular"], runs["sasrec-0"], runs["sasrec-1"]).notes


def test_damaged_scores_are_refused_and_missing_ones_are_made_again(runs, tmp_path):
    copy = shutil.copytree(runs["transitions"].path, tmp_path / "copy")
    (copy / "scores.parquet").write_bytes((copy / "scores.parquet").read_bytes()[:-100])
    with pytest.raises(SeqrecError, match="is damaged"):
        seqrec.compare(runs["popular"], copy)
    (copy / "scores.parquet").unlink()
    assert seqrec.compare(runs["popular"], copy) == seqrec.compare(runs["popular"], runs["transitions"])


def test_one_user_is_too_few(tmp_path):
    run = seqrec.run(as_log(random_lists(1, 9, 8, 8)), tmp_path, model="popular", report=False)
    with pytest.raises(SeqrecError, match="two users or more"):
        seqrec.compare(run, run)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("popular transitions --require-better", 0, "transitions is better than popular"),
        ("transitions popular --require-better", 1, "popular is worse than transitions"),
        ("transitions popular", 0, "is worse"),
        ("popular popular --require-better", 1, "cannot be told from"),
        ("popular transitions popular --require-better", 1, "is better than"),
        ("popular --require-better", 2, "at least two runs"),
        ("popular nowhere --require-better", 2, "no such folder"),
        ("popular transitions --metric ndcg@50", 2, "no metric 'ndcg@50'"),
        ("popular transitions --metric rmse", 2, "no metric 'rmse'"),
        ("popular transitions --scope frozen", 2, "choose all or unseen"),
        ("popular transitions --alpha 5", 2, "alpha"),
    ],
)
def test_the_exit_status_gates_a_release(arguments, status, words, runs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(runs["popular"].path.parent)
    monkeypatch.setattr(sys, "argv", ["seqrec", "compare", *arguments.split(), f"--out={tmp_path}/rows.csv"])
    for name in ("handlers", "level", "propagate"):
        monkeypatch.setattr(logging.getLogger("seqrec"), name, getattr(logging.getLogger("seqrec"), name))
    with pytest.raises(SystemExit) as stopped:
        cli.main()
    assert stopped.value.code == status
    assert words in "".join(capsys.readouterr())
    if status < 2:
        rows = csv.DictReader((tmp_path / "rows.csv").read_text(encoding="utf-8-sig").splitlines())
        assert next(rows)["metric"] == "ndcg@10"


def test_the_documented_example_runs(shop_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shop_log, "events.csv")
    exec(blocks("judging.md", "python")[0], names := {})
    assert names["found"].better
