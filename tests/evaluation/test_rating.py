import math
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import seqrec
from seqrec import SeqrecError
from tests.helpers import quick


@pytest.fixture(scope="module")
def baseline(rated_run, tmp_path_factory):
    settings = quick("biasedmf") | {"train.epochs": 30, "train.batch_targets": 256}
    out = tmp_path_factory.mktemp("baseline") / "run"
    return seqrec.train(rated_run.dataset, out, model="biasedmf", task="rating", settings=settings)


def held_out_rows(run, log):
    return log.filter(pc.greater_equal(log["time"], run.dataset.manifest.split.test_from // 10**6))


def test_s2pnm_follows_a_mood_that_a_static_model_cannot(rated_run, baseline):
    dynamic, static = rated_run.metrics["test"], baseline.metrics["test"]
    assert static["frozen"] == static["rolling"]
    assert dynamic["rolling"]["rmse"] < dynamic["frozen"]["rmse"] < static["frozen"]["rmse"]
    assert dynamic["rolling"]["rmse"] < 0.75 * static["rolling"]["rmse"]


def test_errors_counted_from_predictions_equal_the_metrics(baseline, rated_log):
    rows = held_out_rows(baseline, rated_log)
    errors = rows["rating"].to_numpy() - baseline.predict(rows)["prediction"].to_numpy()
    metrics = baseline.metrics["test"]["frozen"]
    assert (metrics["rmse"], metrics["mae"]) == pytest.approx(
        (math.sqrt(np.mean(errors**2)), np.abs(errors).mean())
    )

    users, groups = rows["user"].to_pylist(), defaultdict(list)
    for user, error in zip(users, errors, strict=True):
        earlier = 16 - users.count(user)
        groups["10-19" if earlier >= 10 else "5-9" if earlier >= 5 else "1-4" if earlier else "0"].append(
            error**2
        )
    found = {name: group["rmse"] for name, group in metrics["by_history_length"].items()}
    assert found == pytest.approx({name: math.sqrt(np.mean(squares)) for name, squares in groups.items()})


def test_frozen_and_rolling_equal_recommend_on_the_events_that_each_may_see(rated_run, rated_log):
    cut, squares = rated_run.dataset.manifest.split.test_from // 10**6, {"frozen": [], "rolling": []}
    rows = rated_log.to_pylist()
    assert rated_run.metrics["counts"]["test"]["users_without_history"] == 0
    for shift in range(16):  # each user's event at this position, from the events before it
        asked = {row["user"]: row for row in rows[shift::16] if row["time"] >= cut}
        for scope in squares if asked else ():
            seen = [row for n, row in enumerate(rows) if row["user"] in asked and n % 16 < shift]
            seen = [row for row in seen if scope == "rolling" or row["time"] < cut]
            for row in rated_run.recommend(log=pa.Table.from_pylist(seen), k=60, seen="keep").to_pylist():
                if row["item_id"] == asked[row["user_id"]]["item"]:
                    squares[scope].append(
                        (np.clip(row["score"], 1, 5) - asked[row["user_id"]]["rating"]) ** 2
                    )
    for scope, values in squares.items():
        assert rated_run.metrics["test"][scope]["ratings"] == len(values)
        assert rated_run.metrics["test"][scope]["rmse"] == pytest.approx(math.sqrt(np.mean(values)), rel=1e-5)


def test_held_out_ratings_change_no_training_loss(rated_run, rated_log, tmp_path):
    later = pc.greater_equal(rated_log["time"], rated_run.dataset.manifest.split.validation_from // 10**6)
    changed = rated_log.set_column(2, "rating", pc.if_else(later, 9.0, rated_log["rating"]))
    settings = quick("s2pnm") | {"pretrain.train.epochs": 1}
    runs = [
        seqrec.run(log, tmp_path / name, model="s2pnm", task="rating", settings=settings, refit=False).metrics
        for name, log in {"one": rated_log, "other": changed}.items()
    ]
    assert [epoch["terms"] for epoch in runs[0]["epochs"]] == [epoch["terms"] for epoch in runs[1]["epochs"]]
    assert runs[0]["validation"] != runs[1]["validation"]


def test_predictions_keep_their_order_and_mark_the_unknown(rated_run):
    pairs = pa.table({"user": ["u5", "new", "u2", "u5", "new"], "item": ["i1", "i1", "new", "i2", "new"]})
    found = rated_run.predict(pairs.append_column("rating", [["?"] * 5])).to_pydict()
    assert (found["user_id"], found["item_id"]) == tuple(pairs.to_pydict().values())
    assert found["known_user"] == [True, False, True, True, False]
    assert found["known_item"] == [True, True, False, True, False]
    assert found["prediction"][4] == pytest.approx(rated_run.dataset.manifest.ratings["training"].mean)
    lists = rated_run.recommend(user="u5", k=60, seen="keep").to_pydict()
    assert found["prediction"][0] == pytest.approx(
        np.clip(lists["score"][lists["item_id"].index("i1")], 1, 5)
    )


def test_a_model_without_a_user_table_knows_the_users_with_a_history(rated_run, tmp_path):
    run = seqrec.train(rated_run.dataset, tmp_path / "run", model="cfnade", settings={"train.epochs": 1})
    found = run.predict(pa.table({"user": ["u5", "new"], "item": ["i1", "i1"]}))
    assert found["known_user"].to_pylist() == [True, False]


def test_atoms_name_their_items_and_add_up_to_a_users_scores(rated_run):
    scores = defaultdict(dict)
    for row in rated_run.atoms(k=60).to_pylist():
        scores[row["atom"]][row["item_id"]] = row["score"]
    assert len(scores) == 12
    assert all(list(row.values()) == sorted(row.values(), reverse=True) for row in scores.values())

    history, model = ["i3", "i4", "i5"], rated_run.bundle.ranker.model
    weights = rated_run.atom_weights(history, k=12).to_pylist()
    assert list(dict.fromkeys((row["event"], row["item_id"]) for row in weights)) == list(
        enumerate(history, 1)
    )
    last = {row["atom"]: row["weight"] for row in weights if row["event"] == 3}
    assert sum(last.values()) == pytest.approx(1)
    biases = dict(zip(rated_run.bundle.item_ids.to_pylist(), model.items.weight[:, -1].tolist(), strict=True))
    rows = rated_run.recommend(history).to_pylist()
    assert len(rows) == 10
    for row in rows:
        mixed = sum(
            p * (scores[atom][row["item_id"]] + model.dictionary[atom, -1].item()) for atom, p in last.items()
        )
        assert row["score"] == pytest.approx(model.scale.mean + biases[row["item_id"]] + mixed, abs=1e-5)


def test_a_model_without_ratings_or_atoms_says_so(shop_run, baseline, rated_log):
    with pytest.raises(SeqrecError, match="--task rating"):
        shop_run.predict(rated_log)
    with pytest.raises(SeqrecError, match="no dictionary"):
        baseline.atoms()


def test_a_trained_user_keeps_their_vector_when_a_fresh_log_has_no_known_item(baseline):
    fresh = baseline.recommend(log=pa.table({"user": ["u1"], "item": ["new"]}), user="u1", seen="keep")
    assert fresh == baseline.recommend(user="u1", seen="keep")


def test_a_test_part_without_ratings_is_refused_before_training(rated_log, tmp_path):
    log = rated_log.set_column(
        2, "rating", pc.if_else(pc.less(rated_log["time"], 700), rated_log["rating"], None)
    )
    with pytest.raises(SeqrecError, match="part has none"):
        seqrec.run(log, tmp_path / "run", model="s2pnm", task="rating")
    assert not list(tmp_path.iterdir())
