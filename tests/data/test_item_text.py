"""Item text, attributes and times as inputs: where they come from, and what happens without them."""

import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

import seqrec
from seqrec import SeqrecError
from seqrec.data import item_text
from seqrec.data.item_attributes import attribute_arrays
from tests.helpers import QUICK, as_log, quick, random_lists

LOG = as_log(random_lists(40, 12, 4, 8))
TITLES = pa.table(
    {"item_id": [f"i{n}" for n in range(1, 12)], "title": ["red pen", "blue ink", "ink"] * 3 + ["pen"] * 2}
)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return seqrec.prepare(LOG, tmp_path_factory.mktemp("bare") / "data")


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("hstu", {}, "hstu needs the time of each event"),
        ("s3rec", {}, "s3rec needs item attributes.*--items"),
        ("llmesr", {}, "needs item text.*--items"),
        ("ufrec", {"model.text": "vectors"}, "needs a vector for each item"),
        ("lrd+uf", {}, "future needs a state for each prefix"),
        ("popular", {"model.text": "auto"}, "only for models that gradients train"),
        ("sasrec", {"objectives.cloze": {}}, "is for the models bert4rec"),
        ("sasrec", {"objectives.distillation": {}}, "set model.text"),
        ("s2pnm", {"objectives.augmented": {}}, "augmented is not for s2pnm"),
        ("s2pnm", {"pretrain.model.dim": 7}, "pretrain.model.dim must equal model.dim"),
        ("s3rec", {"pretrain.model.blocks": 1}, "pretrain.model.blocks must equal model.blocks"),
        ("duorec", {"objectives.same_target.wieght": 1}, "unknown setting 'objectives.same_target.wieght'"),
        ("ufrec", {"model.dim": "wide"}, "bad value for 'model.dim'"),
    ],
)
def test_what_cannot_train_is_refused_at_once(bare, tmp_path, model, settings, message):
    with pytest.raises(SeqrecError, match=message):
        seqrec.train(bare, tmp_path / "run", model=model, settings=settings)
    assert not (tmp_path / "run").exists()


def test_a_model_in_a_folder_encodes_once_and_the_run_serves_without_it(tmp_path, monkeypatch):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import BoW

    def save(*words):
        library.SentenceTransformer(modules=[BoW(list(words))]).save(
            str(tmp_path / "words"), create_model_card=False
        )

    save("red", "blue", "pen", "ink")
    calls, encoded = [], item_text._encoded
    monkeypatch.setattr(item_text, "_encoded", lambda *given: calls.append(1) or encoded(*given))
    dataset, source = seqrec.prepare(LOG, tmp_path / "data", items=TITLES), str(tmp_path / "words")
    for model in ("llmesr", "ufrec"):
        run = seqrec.train(dataset, tmp_path / model, model=model, settings=QUICK | {"model.text": source})
    assert len(calls) == 1
    assert seqrec.prepare(LOG, tmp_path / "data", items=TITLES).hash == dataset.hash
    vectors = dict(zip(dataset.item_ids().to_pylist(), run.bundle.features["text"].tolist(), strict=True))
    assert vectors["i1"] == vectors["i4"] != vectors["i2"]
    assert vectors["i0"] == [0] * 4

    (cache,) = (dataset.path / "text").iterdir()
    cache.write_bytes(b"damaged")
    item_text.encode_once(dataset, source)
    assert len(calls) == 2
    save("pen", "ink")
    with pytest.raises(SeqrecError, match="has changed since"):
        item_text.encode_once(dataset, source)

    modules = tmp_path / "words/modules.json"
    modules.write_text(json.dumps([json.loads(modules.read_text())[0] | {"type": "own.Module"}]))
    (tmp_path / "words/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Module: ...")
    with pytest.raises(SeqrecError, match="cannot load the text model"):
        item_text._encoded(["pen"], source)
    assert not (tmp_path / "ran").exists()

    shutil.rmtree(tmp_path / "words")
    item_text.encode_once(dataset, source)  # what is kept will do
    lists = run.recommend(["i1", "i2"])
    shutil.rmtree(dataset.path)
    assert seqrec.load(run.path).recommend(["i1", "i2"]) == lists
    with pytest.raises(SeqrecError, match="cannot load the text model"):
        item_text.encode_once(seqrec.prepare(LOG, tmp_path / "data", items=TITLES), source)


def test_own_vectors_and_attributes_become_arrays(tmp_path):
    items = {
        "item_id": ["a", "b", "c", "late"],
        "vector": [[1.0, 5.0], [5.0, 5.0], None, [90.0, 90.0]],
        "brand": ["x", "x", "y", "y"],
        "tags": [["p", "q"], ["q"], ["q", "p"], ["r"]],
    }
    log = pa.table({"user": ["u"] * 5, "item": ["a", "b", "c", "late", "late"]})
    dataset = seqrec.prepare(log, tmp_path / "data", items=pa.table(items))
    order = np.argsort(dataset.item_ids().to_pylist()[:3])
    assert item_text.text_vectors(dataset, "auto", 3)[order].tolist() == [[-1, 0], [1, 0], [0, 0]]
    arrays = attribute_arrays(dataset, 3)
    fields = [sorted(arrays["fields"][row[row >= 0]]) for row in arrays["attributes"][order]]
    assert fields == [[0, 0, 1], [0, 1], [0, 0]]  # tags are used most, and one trained item alone is a y


def test_a_query_time_is_flagged_and_can_be_given(rated_log, shop_run, bare, tmp_path):
    run = seqrec.run(
        rated_log[:800],
        tmp_path / "run",
        model="hstu",
        settings=quick("hstu") | {"model.times": "query"},
        refit=False,
    )
    assert "query_time" in run.metrics["protocol"] and "query_time" not in shop_run.metrics["protocol"]
    last = max(row["time"] for row in rated_log[:800].to_pylist() if row["user"] == "u1")
    now = run.recommend(user="u1", at=datetime.fromtimestamp(last, UTC))
    assert now == run.recommend(user="u1") != run.recommend(user="u1", at="2030-01-01")
    with pytest.raises(SeqrecError, match="needs the times"):
        run.recommend(["i1", "i2", "i3"], at="2030-01-01")
    with pytest.raises(SeqrecError, match="earlier than an event"):
        run.recommend(user="u1", at="1969-01-01")
    with pytest.raises(SeqrecError, match="the log has no time column"):
        run.recommend(log=LOG)
    with pytest.raises(SeqrecError, match="the dataset has no time column"):
        seqrec.evaluate(run, bare)
    with pytest.raises(SeqrecError, match="leave out --at"):
        shop_run.recommend(at="2030-01-01")
