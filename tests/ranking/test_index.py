import pickle
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import seqrec
from seqrec import SeqrecError
from seqrec.ranking.index import Effort, Index
from tests.helpers import as_log, quick, random_lists
from tests.inference.test_recommend import by_user

pytest.importorskip("faiss")
ITEMS = 2000


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """BiasedMF's vectors have an odd width, and its scores a level for each user."""
    log = as_log(random_lists(300, ITEMS, 20, 30))
    log = log.append_column("rating", [np.random.default_rng(0).integers(1, 6, len(log))])
    dataset, found = seqrec.prepare(log, tmp_path_factory.mktemp("data")), {}
    for model, task in {"best": "ranking", "biasedmf": "rating"}.items():
        settings = quick(model) | {"train.epochs": 1}
        found[model] = seqrec.train(
            dataset, tmp_path_factory.mktemp(model), model=model, task=task, settings=settings
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("seqrec.inference.indexing.MIN_ITEMS", 1000)
            patch.setattr("seqrec.inference.indexing.LONGEST_SHORTLIST", 600)
            assert found[model].build_index(recall=0.95)["recall@10"] > 0.9
    return found


@pytest.mark.parametrize("model", ["best", "biasedmf"])
@pytest.mark.parametrize("every", [1, 2, 9, 50])
def test_indexed_lists_are_full_filtered_and_nearly_the_exact_ones(runs, model, every):
    run, allow = seqrec.load(runs[model].path), [f"i{item}" for item in range(0, ITEMS, every)]
    log = as_log(random_lists(60, ITEMS, 5, 9, seed=1))
    # Histories that hold their users' best items, which then have to be passed over.
    best = (
        run.recommend(log=log, k=12, exact=True)
        .select(["user_id", "item_id"])
        .rename_columns(["user", "item"])
    )
    log = pa.concat_tables([best, log])
    options = {"log": log, "allow": allow, "seen": "drop"}
    found, whole = run.recommend(**options), run.recommend(**options, k=ITEMS, exact=True)
    scores = {(row["user_id"], row["item_id"]): row["score"] for row in whole.to_pylist()}
    rows = found.to_pylist()
    assert [row["score"] for row in rows] == pytest.approx(
        [scores[row["user_id"], row["item_id"]] for row in rows], abs=1e-4
    )
    exact = by_user(whole)
    hits = [len(set(items) & set(exact[user][:10])) for user, items in by_user(found).items()]
    assert len(found) == len({(row["user_id"], row["item_id"]) for row in rows}) == 600
    assert sum(hits) > 0.88 * 600


def test_the_index_is_used_unless_exact_is_asked_for_and_can_be_sent_to_a_worker(runs):
    run = runs["best"]
    assert run.recommend() != run.recommend(exact=True)
    lister, pieces = run.work({})
    assert pickle.loads(pickle.dumps(lister)).table(next(pieces)) == run.recommend()


def test_a_damaged_index_or_another_models_is_refused(runs, tmp_path):
    model = shutil.copytree(runs["best"].model_folder, tmp_path / "model")
    (model / "index/index.safetensors").write_bytes(b"junk")
    with pytest.raises(SeqrecError, match=r"index in .* is damaged"):
        seqrec.load(model).recommend(["i1"])
    shutil.copytree(runs["biasedmf"].model_folder / "index", model / "index", dirs_exist_ok=True)
    with pytest.raises(SeqrecError, match="another model's"):
        seqrec.load(model).recommend(["i1"])
    assert len(seqrec.load(model).recommend(["i1"], exact=True)) == 10


def test_a_few_long_vectors_are_found_with_the_least_effort():
    rng = np.random.default_rng(0)
    vectors, queries = (rng.normal(size=(rows, 8)).astype(np.float32) for rows in (10_000, 200))
    vectors[::250] *= 1000
    index = replace(Index.build(vectors, queries), efforts={3: Effort(cells=1, shortlist=6)})
    assert (index.nearest(queries, 3)[1] == np.argsort(-queries @ vectors.T)[:, :3]).all()
