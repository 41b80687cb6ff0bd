import json
import shutil

import pyarrow as pa
import pytest

import seqrec
from seqrec import SeqrecError
from seqrec.artifacts.bundle import FILES
from tests.helpers import as_log


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    items = pa.table({"item": ["i0", "i1"], "title": ["Zero", "One"], "genres": ["a|b", "b"]})
    return seqrec.run(
        as_log([[0, 1, 2, 0]] * 3), tmp_path_factory.mktemp("run"), model="popular", items=items
    )


@pytest.fixture
def model(run, tmp_path):
    return shutil.copytree(run.path / "model", tmp_path / "model")


def test_a_model_folder_serves_alone(run, model):
    assert {file.name for file in model.iterdir()} == FILES
    alone = seqrec.load(model)
    assert alone.recommend(["i2"], seen="drop")["title"].to_pylist() == ["Zero", "One"]
    assert seqrec.evaluate(model, run.dataset)["users"] == 3
    for ask in (alone.recommend, lambda: alone.metrics, lambda: seqrec.evaluate(model)):
        with pytest.raises(SeqrecError, match="holds a model alone"):
            ask()


@pytest.mark.parametrize("name", sorted(FILES))
def test_any_damage_to_any_file_is_refused(model, name):
    whole = (model / name).read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1 << n % 8]) + whole[n + 1 :] for n in range(0, len(whole), 3)]
    for content in [b"", whole[: len(whole) // 2], whole[:-1], whole + b" ", *flipped]:
        (model / name).write_bytes(content)
        with pytest.raises(SeqrecError, match=r"is damaged|not a run|format version"):
            seqrec.load(model).recommend(["i0"])
    (model / name).unlink()
    with pytest.raises(SeqrecError, match=name):
        seqrec.load(model).recommend(["i0"])


def test_a_newer_format_is_refused(model):
    manifest = json.loads((model / "manifest.json").read_text())
    (model / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(SeqrecError, match="format version 2, but this seqrec reads version 1; upgrade"):
        seqrec.load(model)
