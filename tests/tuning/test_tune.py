"""Grids, and sweeps on a real Ray Tune."""

import json
import re
from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec import SeqrecError
from seqrec.data import shards
from seqrec.evaluation import held_out
from seqrec.evaluation.evaluator import served_scope
from seqrec.evaluation.outcomes import Outcomes
from seqrec.evaluation.scores_file import read_scores, writing_scores
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.storage.lease import leased
from seqrec.training.adapting import adapted
from seqrec.training.journal import Archive
from seqrec.training.loop import NEVER, Pause
from seqrec.training.needs import check_inputs
from seqrec.training.trial import Outcome, TrialJob, merit
from seqrec.tuning.grid import load_grid
from seqrec.tuning.ledger import Ledger
from seqrec.tuning.options import SearchOptions
from seqrec.tuning.search import Search
from tests.helpers import CPU, QUICK, quick
from tests.servers import Command, set_options


def ended(status="finished", metric="ndcg@10", rung=None, **scores):
    outcome = Outcome(status=status, scopes={scope: {metric: score} for scope, score in scores.items()})
    return outcome.model_copy(update={"rungs": {rung: outcome.merits}}) if rung else outcome


def ledger_of(folder, outcomes, seeds=None):
    ledger = Ledger(load_grid({"train.epochs": [1, 2, 3]}, "ufrec", {}, seeds), folder)
    with leased(folder) as lease:
        for number, outcome in enumerate(outcomes):
            ledger.record(number, outcome, lease)
    return ledger


def test_the_ufrec_grid_has_the_papers_points_with_the_default_first():
    points = load_grid("ufrec", "ufrec", {}, None).points
    assert len({tuple(point.values.values()) for point in points}) == 4 * 6 * 6
    assert points[0].config == load_config("ufrec", {})


def test_the_s2pnm_grid_varies_one_size_at_a_time():
    points = load_grid("s2pnm", "s2pnm", {"task": "rating"}, None).points
    sizes = [(p.config.model.atoms, p.config.model.gru, p.config.model.dim) for p in points]
    assert len(sizes) == len(set(sizes)) == 14  # the default belongs to two studies
    assert {atoms for atoms, gru, dim in sizes if (gru, dim) == (32, 16)} == {64, 128, 256, 512, 1024}


def test_a_sweep_shows_the_values_that_the_data_chose_and_knows_them_as_its_base(shop, tmp_path):
    usual = adapted(load_config("best", {}), shop)
    blocks = [{"train.batch_targets": [32, usual.train.batch_targets]}, {"model.dim": [8, usual.model.dim]}]
    with leased(tmp_path) as lease:
        search = Search(load_grid(blocks, "best", {}, None), shop, tmp_path, lease, SearchOptions())
    first, *others = trials = search.ledger.trials
    assert (first.config, first.point.is_base, len(others)) == (usual, True, 2)
    for trial in trials:
        assert list(trial.point.values.values()) == [trial.config.train.batch_targets, trial.config.model.dim]


def test_recipes_in_one_sweep_are_scored_in_the_same_way():
    points = load_grid({"model": ["best", "ufrec", "popular"]}, "best", {}, None).points
    assert [point.config.train.watch for point in points] == ["served"] * 3
    with pytest.raises(SeqrecError, match=r"cannot vary the train\.watch"):
        load_grid({"train.watch": ["all", "served"]}, "ufrec", {}, None)


def test_a_grid_file_may_nest_name_recipes_and_list_seeds(tmp_path):
    (tmp_path / "grid.yaml").write_text(
        "model: [sasrec, ufrec]\ntrain:\n  learning_rate: [1e-3, 0.001]\nseed: [4, 7]\n"
    )
    grid = load_grid(tmp_path / "grid.yaml", "ufrec", {}, None)
    assert grid.seeds == [4, 7]
    assert sorted(tuple(point.values.values()) for point in grid.points) == [
        ("sasrec", 0.001),
        ("ufrec", 0.001),
    ]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ("nothing", {}, "unknown grid"),
        ({}, {}, "must hold lines"),
        ({"train.epoch": [1, 2]}, {}, "unknown setting 'train.epoch'"),
        ({"train.epochs": []}, {}, "no value for train.epochs"),
        ({"task": ["ranking", "rating"]}, {}, "cannot vary the task"),
        ({"train.seen": ["keep", "drop"]}, {}, "cannot vary the train.seen"),
        ({"train.epochs": [1]}, {"settings": {"train.epochs": 2}}, "both in the grid and in --set"),
        ({"seed": [1, 2]}, {"seeds": 2}, "seeds once"),
        ({"model.dim": range(200), "model.inner": range(200)}, {}, "at most 10,000"),
        ("ufrec", {"time_budget": "soon"}, "time_budget"),
        ("s2pnm", {"task": "rating"}, "every trial failed.*needs ratings"),
    ],
)
def test_a_bad_sweep_is_refused_and_writes_nothing(grid, options, message, shop, tmp_path):
    with pytest.raises(SeqrecError, match=message):
        seqrec.tune(shop, tmp_path / "sweep", grid, **options)
    assert not (tmp_path / "sweep").exists()


def test_a_trial_taken_rung_by_rung_equals_a_run_and_never_reads_the_test_part(shop, tmp_path, monkeypatch):
    settings = QUICK | {"train.epochs": 5}
    run, parts = seqrec.train(shop, tmp_path / "run", model="ufrec", settings=settings), []

    def spy(shard, part, **options):
        parts.append(part)
        return shards.read_held_out(shard, part, **options)

    monkeypatch.setattr(held_out, "read_held_out", spy)
    with leased(tmp_path / "trial") as lease:
        job = TrialJob(adapted(load_config("ufrec", settings), shop), shop, Archive(lease.folder, lease, 300))
        outcomes = [job(Runtime(CPU), pause) for pause in (Pause(deadline=0), Pause(epoch=3), NEVER)]
    assert [(o.status, o.epochs) for o in outcomes] == [("running", 1), ("running", 3), ("finished", 5)]
    assert outcomes[-1].merits == {
        scope: found["ndcg@10"] for scope, found in run.metrics["validation"].items()
    }
    kept = read_scores(tmp_path / "trial/scores.parquet", "validation")
    assert kept.per_user("unseen", "ndcg@10").mean() == pytest.approx(outcomes[-1].merits["unseen"])
    assert set(parts) == {"validation"}


@pytest.mark.parametrize(("seen", "scope"), [("keep", "all"), ("drop", "unseen")])
def test_a_choice_of_seen_leaves_a_trial_one_scope(seen, scope, shop, tmp_path):
    with leased(tmp_path) as lease:
        job = TrialJob(load_config("popular", {"train.seen": seen}), shop, Archive(lease.folder, lease, 300))
        assert list(job(Runtime(CPU), NEVER).scopes) == [scope]


@pytest.mark.parametrize(
    ("third", "scope", "winner", "column"),
    [
        (ended(all=0.25, unseen=0.1), "unseen", 1, [0.35, 0.4, 0.1]),
        (ended(all=0.4, unseen=0.1), "unseen", 1, [0.35, 0.4, 0.1]),
        (ended(all=0.5, unseen=0.1), "all", 2, [0.3, 0.2, 0.5]),
    ],
)
def test_all_trials_are_ranked_in_the_scope_that_the_winner_serves(third, scope, winner, column, tmp_path):
    ledger = ledger_of(tmp_path, [ended(all=0.3, unseen=0.35), ended(all=0.2, unseen=0.4), third])
    assert (ledger.scope, ledger.leader().number) == (scope, winner)
    assert served_scope(ledger.leader().outcome.scopes) == scope
    ledger.write_table()
    assert pq.read_table(tmp_path / "trials.parquet")["validation_ndcg@10"].to_pylist() == column


@pytest.mark.parametrize(("hits", "within_noise"), [((102, 100), True), ((150, 100), False)])
def test_the_winners_lead_is_told_from_noise(hits, within_noise, tmp_path):
    users, rng = np.arange(300), np.random.default_rng(0)
    ledger = ledger_of(tmp_path, [ended(unseen=count / 300) for count in (10, *hits)])
    assert ledger.lead() is None  # as the users' scores are missing
    for trial, count in zip(ledger.trials[1:], hits, strict=True):
        with writing_scores(trial.folder / "scores.parquet") as keep:
            keep(
                "validation",
                Outcomes.typed(
                    {"user": users, "history": users, "rank_unseen": rng.permutation(users) < count}
                ),
            )
    lead = ledger.lead()
    assert (lead.runner_up, lead.within_noise) == (2, within_noise)
    assert lead.difference == pytest.approx((hits[0] - hits[1]) / 300)


def test_a_record_without_scores_by_scope_is_not_compared_with_the_others(tmp_path):
    (tmp_path / "trials/0000").mkdir(parents=True)
    (tmp_path / "trials/0000/trial.json").write_text('{"status": "finished", "validation": {"ndcg@10": 0.9}}')
    assert ledger_of(tmp_path, []).trials[0].outcome.status == "waiting"


@pytest.mark.parametrize(
    ("metric", "outcomes", "winner"),
    [
        ("ndcg@10", {0: 0.9, 1: 0.1, 2: 0.6, 3: 0.6}, 2),
        ("rmse", {0: 0.9, 1: 0.1, 2: 0.6, 3: 0.6}, 0),
        ("ndcg@10", {0: 0.1, 1: 0.1, 2: 0.15, 3: (0.02, "out of time")}, 2),
        ("ndcg@10", {0: 0.1, 1: 0.1, 2: 0.2}, 2),
        ("ndcg@10", {0: 0.1, 1: 0.1, 2: 0.2, 3: (0.2, "failed")}, 0),
    ],
)
def test_the_winner_has_the_best_mean_over_the_seeds_that_ended(metric, outcomes, winner, tmp_path):
    ledger = Ledger(load_grid({"train.epochs": [1, 2]}, "ufrec", {}, 2), tmp_path)
    with leased(tmp_path) as lease:
        for number, outcome in outcomes.items():
            score, status = outcome if isinstance(outcome, tuple) else (outcome, "finished")
            ledger.record(number, ended(status, metric, all=score), lease)
    assert ledger.leader().number == winner


def test_a_record_looks_at_few_trials_and_leaves_only_the_leaders_checkpoint(tmp_path, monkeypatch):
    ledger = Ledger(load_grid({"train.epochs": range(1, 41)}, "ufrec", {}, 2), tmp_path)
    scores = np.random.default_rng(0).random(80)
    monkeypatch.setattr("seqrec.training.trial.merit", looked := Mock(wraps=merit))
    with leased(tmp_path) as lease:
        for trial, score in zip(ledger.trials, scores, strict=True):
            (trial.folder / "checkpoints").mkdir(parents=True)
            ledger.record(trial.number, ended("running", all=1.0), lease)
            ledger.record(trial.number, ended(all=score), lease)
    assert looked.call_count < 15 * len(scores)
    best = 2 * scores.reshape(40, 2).mean(1).argmax()
    assert [int(path.parent.name) for path in tmp_path.glob("trials/*/checkpoints")] == [best]
    assert ledger.leader().number == best


def test_points_that_ask_the_same_of_the_dataset_are_checked_once(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("seqrec.tuning.search.check_inputs", checked := Mock(wraps=check_inputs))
    with pytest.raises(SeqrecError, match="every trial failed"):
        seqrec.tune(shop, tmp_path / "sweep", {"model": ["s3rec", "llmesr"], "train.epochs": [1, 2, 3]})
    assert sorted(call.args[0].recipe for call in checked.call_args_list) == ["llmesr", "s3rec"]


def test_a_sweep_does_not_resume_with_an_edited_recipe(shop, tmp_path):
    def start(rate):
        (tmp_path / "mine.yaml").write_text(f"extends: sasrec\ntrain: {{learning_rate: {rate}}}")
        grid = load_grid({"model": ["ufrec", str(tmp_path / "mine.yaml")]}, "ufrec", {}, None)
        with leased(tmp_path / "sweep") as lease:
            Search(grid, shop, lease.folder, lease, SearchOptions())

    start(0.001)
    start(0.001)
    with pytest.raises(SeqrecError, match="other settings"):
        start(0.02)


def test_asha_judges_in_the_served_scope_by_the_bar_that_was_set_before_a_restart(tmp_path):
    assert ledger_of(tmp_path, [ended(rung=2, all=0.3, unseen=0.4)]).passes(0, 2)
    restarted = ledger_of(tmp_path, [])
    with leased(tmp_path) as lease:
        restarted.record(1, ended("running", rung=2, all=0.35, unseen=0.38), lease)
        restarted.record(2, ended("running", rung=2, all=0.1, unseen=0.45), lease)
    assert [restarted.passes(number, 2) for number in (1, 2)] == [False, True]


@pytest.mark.ray
def test_a_killed_sweep_in_s3_repeats_no_finished_trial(shop, s3, s3_server, tmp_path):
    (tmp_path / "grid.yaml").write_text(
        "train.learning_rate: [1.0e-5, 1.0e-4, 0.001, 0.003, 0.02, 1.0e+30, -1]"
    )
    settings = QUICK | {"train.epochs": 9}
    words = "tune", shop.path, f"--out={s3}/sweep", "--grid", tmp_path / "grid.yaml", "--search=asha"
    words += ("--model=ufrec",)
    with Command.seqrec(*words, *set_options(settings)) as command:
        command.says("validation ndcg@10", times=2)
    before = {name: content for name, content in s3_server.objects(s3).items() if name.endswith("trial.json")}
    done = {name: content for name, content in before.items() if json.loads(content)["status"] != "failed"}
    with Command.seqrec(*words, *set_options(settings)) as command:
        output = command.ends()
    objects, ran = s3_server.objects(s3), re.findall(r"trial +(\d+) .* at epoch", output)
    assert 2 <= len(done) == 5 - len(ran) < 5
    assert all(objects[name] == content for name, content in done.items())
    assert "2 of 7 trials failed" in output and "not finite" in output and "Traceback" not in output
    assert not re.search(r"\wWarning|WARNING", output)
    assert {name.rpartition(".")[2] for name in objects} == {
        "html",
        "json",
        "yaml",
        "parquet",
        "safetensors",
        "seqrec",
    }
    assert not any("checkpoints" in name or s3_server.secret.encode() in objects[name] for name in objects)

    sweep = seqrec.tune(
        shop, f"{s3}/sweep", tmp_path / "grid.yaml", model="ufrec", search="asha", settings=settings
    )
    assert s3_server.objects(s3) == objects
    rows = {row["train.learning_rate"]: row for row in sweep.trials.to_pylist()}
    assert (rows[1e-5]["status"], rows[0.003]["status"], rows[1e30]["status"]) == (
        "stopped",
        "finished",
        "failed",
    )
    assert not any("test" in name for name in sweep.trials.column_names)
    (best,) = (row for row in rows.values() if row["best"])
    assert best["validation_ndcg@10"] == max(row["validation_ndcg@10"] or 0 for row in rows.values())
    alone = seqrec.train(shop, tmp_path / "alone", model=f"{s3}/sweep/best/config.yaml")
    assert sweep.best.metrics["test"] == alone.metrics["test"]
    assert sweep.manifest.scope == served_scope(alone.metrics["validation"]) == "unseen"
    assert alone.metrics["validation"]["unseen"]["ndcg@10"] == best["validation_ndcg@10"]
    lead = sweep.manifest.lead
    runner_up = sweep.trials["validation_ndcg@10"][lead.runner_up].as_py()
    assert lead.difference == pytest.approx(best["validation_ndcg@10"] - runner_up)
    said = f"over trial {lead.runner_up} is {'within' if lead.within_noise else 'beyond'} the noise"
    assert said in output and said in (sweep.path / "report.html").read_bytes().decode()
    with pytest.raises(SeqrecError, match="a sweep with other settings"):
        seqrec.tune(shop, f"{s3}/sweep", tmp_path / "grid.yaml", settings=settings)


@pytest.mark.ray
@pytest.mark.usefixtures("shared_ray")
def test_run_tunes_on_two_worker_trials_within_a_budget_and_refits_the_winner(rated_log, tmp_path):
    settings = quick("s2pnm") | {"train.epochs": 3}
    del settings["model.atoms"]
    options = {"model": "s2pnm", "task": "rating", "workers": 2, "time_budget": "1s", "concurrent_trials": 1}
    run = seqrec.run(rated_log, tmp_path, grid={"model.atoms": [4, 8, 16]}, settings=settings, **options)
    tried, *others = pq.read_table(tmp_path / "sweep/trials.parquet").to_pylist()
    assert (tried["status"], tried["epochs"], {row["status"] for row in others}) == (
        "out of time",
        1,
        {"skipped"},
    )
    assert run.bundle.description.model.atoms == tried["model.atoms"]
    assert run.metrics["epochs"][0]["validation"]["rmse"] == tried["validation_rmse"]
    assert (len(run.metrics["epochs"]), run.metrics["workers"], run.metrics["refit"]) == (3, 2, True)
    assert "1 out of time" in (run.path / "report.html").read_text(encoding="utf-8")
    assert seqrec.compare(run.path / "sweep", run).rows[0]["value"] == pytest.approx(
        run.metrics["test"]["frozen"]["rmse"]
    )
