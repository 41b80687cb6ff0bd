"""A later log is read by the rules of the run that it continues."""

import json

import numpy as np
import pandas as pd
import pytest

import seqrec
from seqrec.api.prepare import prepare_for
from seqrec.ingest.columns import Reading
from seqrec.ingest.log import read_sequences
from seqrec.ingest.options import LogOptions
from seqrec.ingest.rules import following
from tests.ingest.test_formats import written

QUICK = {"model": "popular", "report": False}


def shop(days):
    rng = np.random.default_rng(0)
    rows = [
        (f"{user}.0", f"i{item}", 1_700_000_000 + 86_400 * day + user, step, 1)
        for day in range(days)
        for user in range(120)
        for item, step in zip(rng.choice(30, 3, replace=False), ["view", "buy", "buy"], strict=True)
    ]
    return pd.DataFrame(rows, columns=["who", "item", "time", "step", "quantity"])


def test_rounds_warm_starts_and_fresh_logs_reuse_the_rules(tmp_path):
    rules = {"user": "who", "event": "step", "keep_events": "buy", "drop_users": "7", "ties": "ordered"}
    seqrec.retrain(shop(4), tmp_path / "live", **rules, **QUICK)
    first = seqrec.load(tmp_path / "live")
    grown = shop(7).replace({"who": {"8.0": "8"}})  # No longer a whole column of floats.
    second = seqrec.load(seqrec.retrain(grown, tmp_path / "live", **QUICK).candidate).dataset
    assert (second.manifest.events, second.manifest.baskets) == (7 * 119 * 2, 0)
    assert second.manifest.filters == first.dataset.manifest.filters
    assert second.user_ids() == first.dataset.user_ids()
    assert sorted(first.recommend(log=grown, k=1, seen="keep")["user_id"].to_pylist()) == sorted(
        str(user) for user in range(120) if user != 7
    )
    changed = {"drop_users": "", "ties": "together"}
    other = prepare_for("ranking", first.bundle.description, grown, tmp_path / "other", changed).manifest
    assert (other.users, other.baskets) == (120, 7 * 120)


def test_a_folder_of_the_first_release_keeps_its_ids_and_its_meaning(tmp_path):
    def log(days):
        return shop(days).assign(quantity=-1, order=1).rename(columns={"who": "user"})

    as_then = {"ties": "ordered", "float_ids": "keep", "quantity": "none"}
    then = seqrec.prepare(log(4), tmp_path / "data", **as_then)
    stored = json.loads((file := tmp_path / "data/manifest.json").read_text())
    file.write_text(json.dumps(stored | {"filters": {}}))
    assert seqrec.prepare(log(4), tmp_path / "data").hash == then.hash
    run = seqrec.train(tmp_path / "data", tmp_path / "run", **QUICK)
    assert "7.0" in run.recommend(log=log(5))["user_id"].to_pylist()
    for days in (5, 6):
        dataset = prepare_for("ranking", run.bundle.description, log(days), tmp_path / str(days), {})
        assert dataset.hash == seqrec.prepare(log(days), tmp_path / f"{days} as then", **as_then).hash
        run = seqrec.train(dataset, tmp_path / f"run {days}", **QUICK)


@pytest.mark.parametrize(
    ("trained", "fresh", "expected"),
    [
        ("u,a,13/01/2024\nu,b,14/01/2024", "u,b,01/02/2024\nu,a,02/01/2024", ("u", ["a", "b"])),
        ("7.0,a,1\n7,b,2", "7.0,a,1", ("7.0", ["a"])),
        ("\n".join(f"u,x,{9 - n}" for n in range(9)), "u,c,2\nu,b,2\nu,a,1", ("u", ["a", "b", "c"])),
    ],
    ids=["dates", "ids", "newest first"],
)
def test_what_a_short_log_cannot_tell_is_remembered(tmp_path, trained, fresh, expected):
    written(tmp_path, {"trained": f"user,item,time\n{trained}", "fresh": f"user,item,time\n{fresh}"})
    manifest = seqrec.prepare(tmp_path / "trained", tmp_path / "data").manifest
    reading = Reading(LogOptions(), **following(manifest.columns, manifest.filters))
    ((user,),) = (table.to_pylist() for table in read_sequences(tmp_path / "fresh", reading))
    assert (user["user_id"], user["item_ids"]) == expected


def test_ratings_keep_the_order_of_their_ties(tmp_path):
    options = {"task": "rating", "model": "biasedmf", "settings": {"train.epochs": 1}, "report": False}
    run = seqrec.run(shop(4).assign(rating=[1, 2, 5] * 480), tmp_path, user="who", **options)
    assert (run.dataset.manifest.baskets, run.dataset.manifest.filters["ties"]) == (0, "ordered")
