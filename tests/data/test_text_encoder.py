"""The default text encoder itself, which `make text-model` fetches."""

import numpy as np
import pyarrow as pa
import pytest

import seqrec
from seqrec.data.item_text import DEFAULT_ENCODER
from tests.helpers import QUICK, as_log, random_lists

# Two of a kind follow each other, and share no word.
TITLES = ["Espresso machine", "Coffee grinder", "Tent", "Sleeping bag", "Violin", "Cello bow"]


@pytest.mark.filterwarnings("error::FutureWarning", "error::UserWarning")
def test_by_default_titles_become_vectors_that_know_their_meaning(tmp_path):
    hub = pytest.importorskip("huggingface_hub")
    if not hub.try_to_load_from_cache(DEFAULT_ENCODER, "model.safetensors"):
        pytest.skip("the encoder is not here; run `make text-model`")
    items = pa.table({"item_id": [f"i{n}" for n in range(len(TITLES))], "title": TITLES})
    dataset = seqrec.prepare(as_log(random_lists(40, len(TITLES), 4, 8)), tmp_path / "data", items=items)
    run = seqrec.train(dataset, tmp_path / "run", settings=QUICK, report=False)

    vectors = run.bundle.features["text"][np.argsort(dataset.item_ids().to_pylist())]
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, -np.inf)
    assert likeness.argmax(1).tolist() == [1, 0, 3, 2, 5, 4]
    assert len(seqrec.load(run.path).recommend(["i0"], k=3)) == 3
