"""Data frames in and out."""

import inspect
import logging

import pandas as pd
import pytest

import seqrec
from seqrec import SeqrecError
from tests.helpers import QUICK, random_lists

EVENTS = pd.DataFrame(
    [(2**60 + user, item) for user, items in enumerate(random_lists(20, 30, 4, 8)) for item in items],
    columns=["user_id", "item_id"],
)


def test_a_frame_gives_frames_that_join_with_it(capsys, tmp_path):
    run = seqrec.fit(EVENTS, model="sasrec", settings=QUICK, refit=False)
    printed = capsys.readouterr().out
    assert "\repoch   2" in printed and not logging.getLogger("seqrec").handlers
    lists = run.recommend(users=EVENTS["user_id"][:9], k=3, deny=EVENTS["item_id"][:2])
    assert set(lists["user_id"]) == set(EVENTS["user_id"][:9])
    assert set(lists["item_id"]) <= set(EVENTS["item_id"]) - set(EVENTS["item_id"][:2])
    assert list(run.similar(7, k=1)["similar_to"]) == [7]
    assert list(run.recommend(user="guest", k=1)["user_id"]) == ["guest"]
    assert run.recommend(log=EVENTS.astype(str))["item_id"].equals(run.recommend()["item_id"].astype(str))
    assert f"{run.metrics['test']['all']['ndcg@10']:.4f}" in repr(run) and len(repr(run)) < 200

    run.save(tmp_path / "kept")
    assert seqrec.load(tmp_path / "kept", frames=True).recommend().equals(run.recommend())
    with pytest.raises(SeqrecError, match="is taken"):
        run.save(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "items", "integers"),
    [("", "{}", False), (".parquet", "{}", False), (".csv", "{}", True), (".csv", "{:02}", False)],
)
def test_ids_come_back_in_the_type_that_they_had(suffix, items, integers, tmp_path):
    log = events = EVENTS.assign(item_id=EVENTS["item_id"].map(items.format))
    if suffix:
        getattr(events, f"to_{suffix[1:]}")(log := tmp_path / f"log{suffix}", index=False)
    lists = seqrec.fit(log, model="popular", refit=False, progress=False).recommend()
    assert set(lists["user_id"]) == set(EVENTS["user_id"])
    assert set(lists["item_id"]) <= set((EVENTS if integers else events)["item_id"])


def test_help_shows_the_keywords(shop_run):
    parameters = inspect.signature(shop_run.recommend).parameters
    assert {"history", "user", "log", "seen", "allow", "where"} <= parameters.keys()
    assert parameters["k"].default == len(shop_run.recommend([]))
