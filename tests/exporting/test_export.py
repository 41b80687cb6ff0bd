"""The ONNX export. A new exportable model kind joins these tests by existing."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

import seqrec
from seqrec.artifacts.bundle import Bundle, Description
from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import SECOND, UNKNOWN
from seqrec.errors import SeqrecError
from seqrec.exporting import export, graph
from seqrec.exporting.exported import Exported
from seqrec.models.base import Exportable
from seqrec.models.config import ModelConfig
from seqrec.ranking.catalogue import Catalogue
from seqrec.ranking.ranker import Ranker
from tests.helpers import SCALE, blocks, features, random_lists, timed

pytestmark = pytest.mark.xdist_group("export")

ITEMS, USERS = 40, 4
SMALL = {"dim": 8, "inner": 8, "max_len": 6, "blocks": 1, "gru": 6, "atoms": 10}


def bundle_of(kind, scale=None, **changes):
    """Untrained, with weights large enough for every part to matter."""
    kind = ModelConfig.named(kind)
    config = kind(**{key: value for key, value in SMALL.items() if key in kind.model_fields} | changes)
    torch.manual_seed(0)
    counts = np.random.default_rng(0).permutation(ITEMS) + 1
    model = config.assemble(Facts(counts, USERS, scale, features(ITEMS))).eval()
    with torch.no_grad():
        for weight in [*model.parameters(), *filter(torch.is_floating_point, model.buffers())]:
            weight += 0.3 * torch.randn(weight.shape)
    description = Description(model=config, scale=scale, columns={}, seen="drop")
    users = [] if model.users is None else [f"u{user}" for user in range(USERS)]
    return Bundle(description, Ranker(model, counts), Catalogue(pa.array(map(str, range(ITEMS)))), users)


def exportable(name, kind):
    scale = None if "ranking" in kind.tasks else SCALE
    return kind.__module__.startswith("seqrec.") and isinstance(
        bundle_of(name, scale).ranker.model, Exportable
    )


CASES = {name: (name, {}) for name, kind in ModelConfig.kinds().items() if exportable(name, kind)} | {
    "transformer": ("transformer", {"text": "vectors"}),  # the plain one is `exported`, below
    "hstu": ("hstu", {"times": "query"}),
    "s2pnm for rating": ("s2pnm", {"scale": SCALE, "variant": "dynm"}),
}
del CASES["bidirectional"]  # the first stage of s3rec, and all but the head of bert4rec


@pytest.mark.parametrize("case", CASES)
def test_an_export_gives_torchs_lists(case, tmp_path):
    kind, changes = CASES[case]
    bundle = bundle_of(kind, **changes)
    export.write_export(bundle, tmp_path / "out")
    model, exported = bundle.ranker.model, Exported(tmp_path / "out")
    assert ("user" in exported.inputs, "ratings" in exported.inputs) == (kind == "s2pnm", "scale" in changes)
    assert "times" in exported.inputs or "times" not in bundle.description.model.needs

    lists = [[], [], [UNKNOWN], [3], [5, UNKNOWN], [UNKNOWN, 2, 2], list(range(ITEMS - 3))]
    histories = timed(lists + random_lists(8, ITEMS, 2, 15))
    histories.ratings[::5] = np.nan
    users = np.arange(len(histories)) % 2 * (USERS - 1 - UNKNOWN) + UNKNOWN
    histories = replace(histories, users=users, timestamps=histories.times + 1_600_000_000 * SECOND)
    for number in range(len(histories)):
        events = histories.take(slice(number, number + 1))
        late = model.reads_query_time and number % 2 and len(events.items)
        at = events.times[-1:] + 5000 * SECOND if late else None
        both = bundle.ranker.rank(replace(Batch.whole(events), query_times=at), 5, "keep", "drop")
        for seen, expected in zip(("keep", "drop"), both, strict=True):
            found = exported.recommend(
                events.items,
                k=5,
                seen=seen,
                times=events.times / SECOND,
                ratings=[None if np.isnan(rating) else float(rating) for rating in events.ratings],
                user=f"u{events.users[0]}",
                at=at[0] / SECOND if late else None,
            ).to_pydict()
            filled = expected.items != UNKNOWN
            assert found["item_id"] == list(map(str, expected.items[filled]))
            assert found["score"] == pytest.approx(expected.scores[filled], rel=1e-4, abs=1e-4)
            assert set(found["fallback"]) == {expected.fallback[0]}


@pytest.fixture(scope="module")
def exported(shop_run, tmp_path_factory):
    return seqrec.export(shop_run, tmp_path_factory.mktemp("onnx") / "export")


@pytest.fixture
def copy(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "export")


@pytest.fixture
def without_tracing(exported, monkeypatch):
    monkeypatch.setattr(
        export, "write_graph", lambda *given: shutil.copy(exported.path / "model.onnx", given[2])
    )


def test_the_options_are_those_of_the_run(shop_run, exported):
    ids = exported.item_ids
    assert exported.inputs == ["history", "k", "exclude"]
    for history in (ids[:3], ["new", ids[7]], ["new"], []):
        for options in (
            {},
            {"k": 3, "seen": "keep"},
            {"deny": [*(f"{item} " for item in ids[10:]), "new"], "seen": "drop"},
        ):
            found, expected = exported.recommend(history, **options), shop_run.recommend(history, **options)
            assert found.drop("score") == expected.select(["rank", "item_id", "fallback"])
    assert len(exported.recommend(ids[:2], k=10**30, seen="drop")) == len(ids) - 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"history": "abc"}, "'history'"),
        ({"history": [1.5]}, "'history.0'"),
        ({"k": 0}, "'k'"),
        ({"times": ["2030-01-01"]}, "one value for each"),
        ({"times": [1_700_000_001, 1_700_000_000]}, "oldest first"),
        ({"at": "2030-01-01"}, "do not depend on when"),
    ],
)
def test_a_bad_request_is_refused(exported, options, message):
    with pytest.raises(SeqrecError, match=message):
        exported.recommend(**{"history": ["a", "b"]} | options)


def test_the_documented_examples_need_neither_torch_nor_ray(shop_run, exported):
    through_seqrec, alone = (block for block in blocks("serving.md", "python") if '"export' in block)
    history = exported.item_ids[:2]
    script = f"""
import sys
history = {history!r}
{alone}
assert "seqrec" not in sys.modules
{through_seqrec}
assert not {{"torch", "ray", "onnx", "duckdb"}} & set(sys.modules)
"""
    printed = subprocess.check_output(
        [
            sys.executable,
            "-c",
            f"import os, sys; sys.path += [os.getcwd()]; os.chdir(sys.argv[1]){script}",
            exported.path.parent,
        ],
        text=True,
    )
    assert printed.splitlines() == [str(shop_run.recommend(history, seen="drop")["item_id"].to_pylist())] * 2


@pytest.mark.parametrize("name", ["model.onnx", "items.json", "users.json", "manifest.json"])
def test_a_damaged_export_is_refused(copy, name):
    content = (copy / name).read_bytes()
    for damaged in (content[: len(content) // 2], content[:-1] + b" "):
        (copy / name).write_bytes(damaged)
        with pytest.raises(SeqrecError, match="is damaged"):
            seqrec.load_export(copy)
    (copy / name).unlink()
    with pytest.raises(SeqrecError, match=name):
        seqrec.load_export(copy)


def test_a_newer_format_is_refused(copy, exported):
    (copy / "manifest.json").write_text(
        json.dumps(json.loads((copy / "manifest.json").read_text()) | {"format_version": 2})
    )
    with pytest.raises(SeqrecError, match=r"version 2.*upgrade seqrec"):
        seqrec.load_export(copy)


def test_a_graph_that_differs_from_torch_is_not_published(shop_run, without_tracing, tmp_path):
    bundle = seqrec.load(shop_run).bundle
    bundle.ranker.model.positions.data[-1, 0] += 0.05  # only a history that fills the window reads it
    with pytest.raises(SeqrecError, match="does not give torch's scores"):
        export.write_export(bundle, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_only_the_same_export_may_be_at_the_destination(shop_run, copy):
    before = {path: path.stat().st_mtime_ns for path in copy.iterdir()}
    seqrec.export(shop_run, copy)
    same = shop_run.bundle
    for bundle, out in ((bundle_of("gru4rec"), copy), (same, copy.parent), (same, copy / "items.json")):
        with pytest.raises(SeqrecError, match="something other than this export"):
            export.write_export(bundle, out)
    assert {path: path.stat().st_mtime_ns for path in copy.iterdir()} == before


def test_large_weights_go_to_a_second_file_and_come_back_from_s3(s3, monkeypatch):
    monkeypatch.setattr(graph, "LARGEST_FILE", 0)
    bundle = bundle_of("s2pnm", variant="stat")
    export.write_export(bundle, seqrec.storage.resolve(f"{s3}/export"))
    exported = seqrec.load_export(f"{s3}/export")
    assert (exported.path / "model.onnx.data").read_bytes()
    assert export.largest_error(bundle, exported) < 1e-5


def test_other_models_are_refused(tmp_path):
    with pytest.raises(SeqrecError, match=r"'caser' cannot be exported.*seqrec serve"):
        export.write_export(bundle_of("caser"), tmp_path / "out")


@pytest.mark.parametrize(
    ("step", "module", "extra"), [("export", "onnxscript", "onnx"), ("serve", "uvicorn", "serve")]
)
def test_a_missing_extra_is_named(shop_run, tmp_path, monkeypatch, step, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "seqrec.server.http", raising=False)
    with pytest.raises(SeqrecError, match=rf"seqrec\[{extra}\]"):
        getattr(seqrec, step)(shop_run, *[tmp_path / "out"] * (step == "export"))
