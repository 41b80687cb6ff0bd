"""Rounds of retraining: the gate, and that what is published is always whole."""

import json
import shutil
from datetime import datetime
from unittest.mock import Mock

import numpy as np
import pyarrow.csv
import pytest
from typer.testing import CliRunner

import seqrec
from seqrec import SeqrecError, cli, storage
from seqrec.api.parent import Parent
from seqrec.api.retraining import gate
from seqrec.artifacts.manifests import RoundRecord, RunManifest, current
from seqrec.artifacts.publication import Publication
from seqrec.data import item_text
from seqrec.data.synthetic import write_shop_log
from seqrec.inference.options import DEFAULT_RECALL
from seqrec.recipes import load_config
from seqrec.storage.lease import leased
from seqrec.training.adapting import adapted
from seqrec.training.journal import Journal
from tests.helpers import QUICK, as_log, quick

pytestmark = pytest.mark.xdist_group("retraining")
SETTINGS = QUICK | {"model.dropout": 0, "train.learning_rate": 0.01}
OPTIONS = {"model": "sasrec", "settings": SETTINGS, "report": False}
DAMAGING = OPTIONS | {"settings": SETTINGS | {"train.learning_rate": 5.0, "train.epochs": 1}}


@pytest.fixture(scope="module")
def log(shop_log):
    """The first so many percent of the shop's events."""
    events = pyarrow.csv.read_csv(shop_log)
    return lambda percent: events[: len(events) * percent // 100]


@pytest.fixture(scope="module")
def two_weeks(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weeks") / "published"
    return folder, [seqrec.retrain(log(percent), folder, keep=52, **OPTIONS) for percent in (55, 70)]


@pytest.fixture
def place(two_weeks, tmp_path):
    return shutil.copytree(two_weeks[0], tmp_path / "published")


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def served(folder):
    return int(seqrec.load(folder).path.name[:4])


def versions(folder):
    return [int(path.name[:4]) for path in sorted((folder / "versions").iterdir())]


def test_a_better_model_is_published_after_a_test_on_events_that_neither_saw(two_weeks, log):
    folder, (first, second) = two_weeks
    assert (first.outcome, first.gate, second.outcome) == ("published", None, "published")
    assert second.gate["candidate"] > second.gate["published"]
    new = seqrec.load(folder)
    assert (new.path, new.metrics["from"]["run"]) == (second.served, str(first.served))
    assert (new.metrics["from"]["weights"], new.metrics["refit"]) == ("model", True)
    split = new.dataset.manifest.split
    assert split.train_events > len(log(55))
    assert second.gate["users"] == new.metrics["users"]
    scope = "all" if new.bundle.description.seen == "keep" else "unseen"
    assert second.gate["candidate"] == pytest.approx(new.metrics["test"][scope]["ndcg@10"])
    assert len(new.recommend(["Tent"], k=3)) == 3
    assert (new.path / "recommendations.parquet").exists()


def test_a_damaged_model_is_rejected_with_status_3(place, log, tmp_path):
    pyarrow.csv.write_csv(log(85), tmp_path / "log.csv")
    job = {"command": "retrain", "log": str(tmp_path / "log.csv"), "out": str(place), **DAMAGING}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    done = CliRunner().invoke(cli.app, ["run", "--job", str(tmp_path / "job.yaml")])
    assert (done.exit_code, served(place)) == (3, 2), done.exception
    assert "is clearly worse" in done.stdout
    before = files(place)
    assert seqrec.retrain(job=tmp_path / "job.yaml").outcome == "rejected"
    assert files(place) == before


def test_the_choice_of_seen_lasts_through_rounds(place, log):
    """Left to itself, validation would choose `drop` on this log."""
    assert seqrec.load(place).bundle.description.seen == "drop"
    for percent, given in [(85, {"seen": "keep"}), (100, {})]:
        made = seqrec.retrain(log(percent), place, **OPTIONS, **given)
        assert made.gate["candidate"] == pytest.approx(
            seqrec.load(made.candidate).metrics["test"]["all"]["ndcg@10"]
        )
        assert {seqrec.load(run).bundle.description.seen for run in (place, made.candidate)} == {"keep"}


def test_the_choice_of_seen_lasts_in_a_run(log, tmp_path):
    def offers_seen_items():
        lists = seqrec.load(tmp_path / "run").recommend(["Tent"], k=1000)
        return "Tent" in lists["item_id"].to_pylist()

    for seen, offered in [("keep", True), (None, True), ("drop", False), (None, False)]:
        seqrec.run(log(55), tmp_path / "run", seen=seen, **OPTIONS)
        assert offers_seen_items() == offered


def test_the_rules_of_the_gate(place, monkeypatch):
    old, new = (seqrec.load(path) for path in sorted((place / "versions").iterdir()))
    config = load_config(new.path / "config.yaml", {})
    new.bundle.ranker.model.items.weight.data.normal_()
    verdict = gate.judge(old, new, config, "better")
    assert verdict["outcome"] == "rejected" and "its refit" in verdict["reason"]

    scores = gate._per_user(old.bundle, new.dataset, "ndcg@10", new.bundle.description.seen)
    for change, rule, outcome in [
        (0.1, "better", "published"),
        (0.1, "significant", "kept"),
        (0, "better", "kept"),
        (-0.1, "better", "kept"),
    ]:
        changed = scores.copy()
        changed[0] += change
        monkeypatch.setattr(gate, "_per_user", Mock(side_effect=[scores, changed, changed]))
        assert gate.judge(old, new, config, rule)["outcome"] == outcome


def test_repeating_a_round_changes_nothing_even_after_a_roll_back(place, log):
    before = files(place)
    for percent in (70, 55, 71):
        assert seqrec.retrain(log(percent), place, **OPTIONS).outcome == "waiting"
    assert files(place) == before
    assert seqrec.rollback(place).path == seqrec.load(place).path
    seqrec.retrain(log(70), place, **OPTIONS)
    assert (served(place), versions(place)) == (1, [1, 2])
    with pytest.raises(SeqrecError, match="no version that was published before"):
        seqrec.rollback(place)
    with pytest.raises(SeqrecError, match="no version '7'; choose 0001-"):
        seqrec.rollback(place, 7)
    seqrec.rollback(place, 2)
    assert served(place) == 2


def test_the_way_back_skips_what_was_rolled_back_and_is_never_pruned(tmp_path):
    verdict = {"warm": False, "outcome": "published", "reason": "", "gate": None}
    first = RoundRecord(version="", time="", against=None, rows=1, keep=3, key="", **verdict)

    def publish(number):
        name, publication = f"{number:04d}-{0:08d}", Publication.open(tmp_path)
        RunManifest(dataset="dataset", dataset_hash="").write(publication.path(name))
        record = first.model_copy(update={"version": name, "against": publication.current})
        return publication.write(name, record)

    for number in (1, 2, 3):
        publication = publish(number)
    publication.write(publication.named("1"))
    assert publish(4).earlier().startswith("0001")
    publish(5).prune(3)
    assert versions(tmp_path) == [1, 3, 4, 5]


def test_a_round_by_hand_keeps_as_many_versions_as_the_last(place, log, monkeypatch):
    monkeypatch.setattr(Publication, "prune", prune := Mock())
    seqrec.retrain(log(55), place, **OPTIONS)
    prune.assert_called_once_with(52)


def test_neither_a_wrong_clock_nor_a_failed_index_stops_the_rounds(place, log, caplog):
    storage.overwrite(seqrec.load(place).model_folder / "index/manifest.json", b"{}")
    stray = pyarrow.Table.from_pylist([log(1).to_pylist()[0] | {"time": datetime(2099, 1, 1)}], log(1).schema)
    result = seqrec.retrain(pyarrow.concat_tables([log(85), stray]), place, **OPTIONS)
    assert result.outcome == "published" and "the new one has no index" in caplog.text
    assert Parent(seqrec.load(place)).fresh_from.year == 2024


@pytest.mark.parametrize(("damaged", "recall"), [(False, 0.8), (True, DEFAULT_RECALL)])
def test_a_new_version_is_indexed_at_the_recall_of_the_old(damaged, recall, place, log, monkeypatch):
    monkeypatch.setattr("seqrec.inference.indexing.MIN_ITEMS", 10)
    monkeypatch.setattr("seqrec.inference.indexing.DEPTHS", (10,))
    seqrec.load(place).build_index(recall=0.8)
    if damaged:
        (seqrec.load(place).model_folder / "index/manifest.json").write_text("{")
    assert seqrec.retrain(log(85), place, **OPTIONS).outcome == "published"
    assert storage.read_json(seqrec.load(place).model_folder / "index/manifest.json")["recall"] == recall


def test_a_log_of_the_last_week_alone_is_refused(place, log):
    with pytest.raises(SeqrecError, match="give the whole log"):
        seqrec.retrain(log(85)[len(log(70)) :], place, **OPTIONS)
    assert versions(place) == [1, 2]


def test_best_stays_warm_as_its_settings_adapt_and_takes_up_text(tmp_path, monkeypatch):
    time = np.arange(3800)
    step, user = np.divmod(time, 40)
    events = pyarrow.table({"user": user, "item": (user + step) % 20 + step // 20 * 2, "time": time})
    titles = pyarrow.table({"item": range(37), "title": [f"title {item}" for item in range(37)]})
    encoded = []

    def encode(texts, source):
        encoded.append(texts)
        return np.stack([np.random.default_rng(int(text[6:] or 99)).random(4, np.float32) for text in texts])

    def week(end, **options):
        settings = {"model.dim": 16, "model.inner": 16, "train.epochs": 1}
        result = seqrec.retrain(events[:end], tmp_path, settings=settings, report=False, **options)
        seqrec.rollback(tmp_path, result.candidate.name)  # whatever the gate said
        run = seqrec.load(tmp_path)
        assert (run.path / "recommendations.parquet").exists()
        return run, load_config(run.path / "config.yaml", {})

    monkeypatch.setattr("seqrec.data.item_text._encoded", encode)
    monkeypatch.setattr("seqrec.training.adapting.find_spec", Mock())
    (_, small), (grown, large) = week(1000), week(3120)
    assert grown.metrics["from"] and large.model.dropout < small.model.dropout
    assert (
        large.model.max_len
        == small.model.max_len
        < adapted(load_config("best", {}), grown.dataset).model.max_len
    )
    assert week(3460, items=titles[:35])[0].metrics["from"] is None
    last, _ = week(3800, items=titles)
    assert last.metrics["from"] and encoded[1:] == [["title 35", "title 36"]]
    assert "36" in last.recommend(["1"], k=40, seen="keep")["item_id"].to_pylist()
    stored = item_text.text_vectors(last.dataset, "auto", 35)
    shutil.rmtree(last.dataset.path / "text")
    item_text.encode_once(last.dataset, "auto")
    assert (item_text.text_vectors(last.dataset, "auto", 35) == stored).all()


def test_a_round_stopped_at_any_step_leaves_the_old_model_and_resumes(place, log, monkeypatch):
    def stopped(owner, name, percent=85):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(owner, name, Mock(side_effect=KeyboardInterrupt))
            seqrec.retrain(log(percent), place, keep=1, **OPTIONS)
        return served(place), versions(place)

    assert stopped(Journal, "save", 84) == (2, [1, 2, 3])  # a round that is never repeated
    for step in [(Journal, "save"), (gate, "judge"), (Publication, "write")]:
        assert stopped(*step) == (2, [1, 2, 3])
    assert stopped(Publication, "_remove") == (3, [1, 2, 3])
    seqrec.retrain(log(85), place, keep=1, **OPTIONS)
    assert (served(place), versions(place)) == (3, [2, 3])


def test_a_second_round_is_refused_and_a_roll_back_during_one_stands(place, log, monkeypatch):
    monkeypatch.setattr("seqrec.storage.lease.PULSE_SECONDS", 0.05)
    with leased(place / "versions"), pytest.raises(SeqrecError, match="another seqrec command"):
        seqrec.retrain(log(85), place, **OPTIONS)

    def judge(*arguments, real=gate.judge):
        seqrec.rollback(place)
        return real(*arguments)

    monkeypatch.setattr(gate, "judge", judge)
    with pytest.raises(SeqrecError, match="has changed meanwhile"):
        seqrec.retrain(log(85), place, **OPTIONS)
    assert served(place) == 1


def test_another_kind_of_model_starts_afresh_and_faces_the_same_gate(place, log):
    result = seqrec.retrain(log(85), place, model="gru4rec", settings=quick("gru4rec"), report=False)
    assert seqrec.load(result.candidate).metrics["from"] is None
    assert (result.outcome, served(place)) == ("rejected", 2)


def test_for_ratings_a_lower_error_is_better(tmp_path):
    time = np.arange(2000)
    item = time % 7 + 7 * (time >= 500)  # the later items are new
    ordered = pyarrow.table({"user": time % 100, "item": item, "rating": 1.0 + item % 5, "time": time})
    options = {"model": "biasedmf", "task": "rating", "report": False}
    options["settings"] = quick("biasedmf") | {"train.learning_rate": 0.05, "train.batch_targets": 256}
    seqrec.retrain(ordered[:500], tmp_path, **options)
    result = seqrec.retrain(ordered, tmp_path, **options)
    assert (result.outcome, result.gate["metric"]) == ("published", "rmse")
    assert result.gate["candidate"] < result.gate["published"]


def test_mistakes_lose_nothing(place, log, tmp_path):
    with pytest.raises(SeqrecError, match="a round needs a time column"):
        seqrec.retrain(as_log([[1, 2, 3]] * 9), tmp_path / "new")
    assert not (tmp_path / "new").exists()
    with pytest.raises(SeqrecError, match="holds a run, not a publication"):
        seqrec.retrain(log(85), seqrec.load(place).path)
    (place / "manifest.json").unlink()
    with pytest.raises(SeqrecError, match=r"holds files but no manifest\.json"):
        seqrec.retrain(log(85), place)
    assert versions(place) == [1, 2]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=[pytest.mark.ray, pytest.mark.slow])])
def test_a_round_in_s3_is_that_on_a_disk(two_weeks, log, s3, workers):
    seqrec.retrain(log(55), f"{s3}/shop", **OPTIONS)
    result = seqrec.retrain(log(70), f"{s3}/shop", **OPTIONS, **({"workers": workers} if workers > 1 else {}))
    run = seqrec.load(f"{s3}/shop")
    assert (run.path, run.metrics["workers"]) == (result.served, workers)
    assert result.gate == pytest.approx(two_weeks[1][1].gate, abs=0.01)
    assert seqrec.rollback(f"{s3}/shop").path == current(storage.resolve(f"{s3}/shop")) != run.path


def test_default_rounds_keep_what_the_published_model_knows(tmp_path):
    write_shop_log(tmp_path / "shop.csv", users=1200)
    events = pyarrow.csv.read_csv(tmp_path / "shop.csv")
    _, *rounds = (
        seqrec.retrain(events[: len(events) * percent // 100], tmp_path / "published", report=False)
        for percent in (76, 84, 92, 100)
    )
    assert "rejected" not in [result.outcome for result in rounds]
    new, old = (sum(result.gate[side] for result in rounds) for side in ("candidate", "published"))
    assert new > 0.98 * old
