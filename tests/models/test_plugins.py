"""Models and objectives from outside the package, and the list of all."""

import os
import re
import subprocess
import sys

import pytest

import seqrec
from seqrec import SeqrecError
from seqrec.recipes import load_config, recipe_names
from seqrec.recipes.overview import overviews
from tests.helpers import DOCS, as_log, blocks

SERVE = """
import seqrec
try:
    print(seqrec.load("run").recommend(["i0", "i1", "i2"], k=1)["item_id"][0])
except seqrec.SeqrecError as error:
    print(error)
"""


def python(folder, *words, **environment):
    environment = os.environ | {"PYTHONPATH": str(DOCS.parent), "COLUMNS": "200"} | environment
    return subprocess.check_output(
        [sys.executable, *words], cwd=folder, env=environment, text=True, stderr=subprocess.PIPE
    )


def test_the_documented_plug_in_trains_and_only_the_user_can_have_it_imported(tmp_path, monkeypatch):
    code, exportable = blocks("extending.md", "python")
    assert len(code.splitlines()) < 40
    (tmp_path / "mine.py").write_text(code.replace("return Mean(", "return ExportableMean(") + exportable)
    (tmp_path / "mine.yaml").write_text(blocks("extending.md", "yaml")[0])
    monkeypatch.setenv("SEQREC_PLUGINS", str(tmp_path / "mine.py"))
    log = as_log([[(user + t) % 20 for t in range(8)] for user in range(100)])
    settings = {"train.epochs": 15, "train.batch_targets": 64, "train.learning_rate": 0.03}
    run = seqrec.run(log, tmp_path / "run", model=f"{tmp_path}/mine.yaml+uf", settings=settings, refit=False)
    assert {"next_item", "short", "future_contrast"} <= set(run.metrics["epochs"][0]["terms"])
    assert seqrec.export(run, tmp_path / "export").recommend(["i1", "i2"])["item_id"][0].as_py() == "i3"

    installed = tmp_path / "site/mine-1.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[seqrec.plugins]\nmine = mine\n")
    monkeypatch.delenv("SEQREC_PLUGINS")
    assert python(tmp_path, "-c", SERVE, PYTHONPATH=f"{DOCS.parent}{os.pathsep}site") == "i3\n"
    assert re.search("unknown kind 'mean'.*SEQREC_PLUGINS", python(tmp_path, "-c", SERVE))


def test_a_missing_plug_in_file_is_named(monkeypatch):
    monkeypatch.setenv("SEQREC_PLUGINS", "absent.py")
    with pytest.raises(SeqrecError, match=r"absent\.py, which is not a Python file"):
        load_config("ufrec", {})


def test_the_list_of_models_says_what_each_needs(tmp_path):
    rows = {row.name: row for row in overviews()}
    assert (rows["lrd"].needs, rows["lrd"].takes_uf) == (["attributes", "text", "times"], False)
    assert (rows["s3rec"].needs, rows["s3rec"].takes_uf) == (["attributes"], True)
    assert (rows["s2pnm"].tasks, rows["ufrec"].tasks) == (["ranking", "rating"], ["ranking"])
    printed = python(tmp_path, "-m", "seqrec", "models")
    assert all(f" {name} " in printed for name in recipe_names())


def test_a_plug_in_cannot_take_the_name_of_a_built_in(tmp_path):
    (tmp_path / "mine.py").write_text(blocks("extending.md", "python")[0].replace('"mean"', '"caser"'))
    with pytest.raises(subprocess.CalledProcessError) as raised:
        python(tmp_path, "-m", "seqrec", "models", SEQREC_PLUGINS="mine.py")
    assert "the kind 'caser' is seqrec's own" in raised.value.stderr
