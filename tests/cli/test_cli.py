import csv
import json
import logging
import subprocess
import sys

import pytest

from seqrec import cli
from tests.helpers import QUICK, random_lists

SET_QUICK = [f"--set={key}={value}" for key, value in QUICK.items()]
GOOD = "user,item\n" + "".join(
    f"u{u},i{i}\n" for u, items in enumerate(random_lists(40, 25, 4, 9)) for i in items
)


@pytest.fixture
def seqrec(monkeypatch, capsys, tmp_path):
    """Run a command in this process, in an empty folder. Returns its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("seqrec")
    level = logger.level
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["seqrec", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, "".join(capsys.readouterr())

    yield call
    logger.setLevel(level)


def test_the_commands_chain(seqrec, tmp_path):
    (tmp_path / "log.csv").write_text(GOOD)
    assert seqrec("prepare", "log.csv", "--out", "data")[0] == 0
    status, printed = seqrec("train", "data", "--out", "run", "--model", "sasrec", *SET_QUICK)
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert (status, metrics["runtime"], metrics["workers"], metrics["users"]) == (0, "local", 1, 40)
    assert f"{metrics['test']['all']['ndcg@10']:.4f}" in printed
    assert f"{metrics['test']['all']['ndcg@10']:.4f}" in seqrec("evaluate", "run")[1]

    assert seqrec("recommend", "run", "--k", 3, "--out", "lists.csv")[0] == 0
    rows = list(csv.DictReader((tmp_path / "lists.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert (len(rows), list(rows[0])) == (120, ["user_id", "rank", "item_id", "score", "fallback"])
    assert f"{float(rows[0]['score']):.4f}" in seqrec("recommend", "run", "--user", rows[0]["user_id"])[1]
    assert "first 60 of 120 rows" in seqrec("recommend", "run", "--k", 3, "--log", "log.csv")[1]
    status, printed = seqrec("recommend", "run", "--history", 'i1, "x,y"')
    assert (status, "'x,y'" in printed, "user_id" in printed) == (0, True, False)
    assert seqrec("recommend", "run", "--log", "log.csv", "--out", "log.csv")[0] == 2
    assert (tmp_path / "log.csv").read_text() == GOOD


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ("", [], "empty"),
        ("user,price\nu1,3\n", [], "--item"),
        (GOOD, ["--time", "when"], "'when'"),
        (GOOD, ["--set", "train.epoch=3"], "unknown setting 'train.epoch'"),
        (GOOD, ["--set", "model.width=3"], "unknown setting 'model.width'"),
        (GOOD, ["--set", "train.epochs=0"], "bad value for 'train.epochs'"),
        (GOOD, ["--set", "train.epochs"], "KEY=VALUE"),
        (GOOD, ["--set", "model.heads=3"], "multiple of heads"),
        (GOOD, ["--model", "ufrek"], "unknown model 'ufrek'"),
        (GOOD, ["--split", "time"], "needs a time column"),
        (GOOD, ["--task", "rating", "--model", "ufrec"], "ufrec only ranks"),
        (GOOD, ["--set", "model.max_len=100000000000"], "out of memory"),
        (GOOD, ["--workers", "0"], "'--workers': give a number"),
        (GOOD, ["--k", "0"], "'--k'"),
        (GOOD, ["--min-user-events", "few"], "'--min-user-events'"),
        (GOOD, ["--seeds", "2"], "--seeds is for a sweep"),
        ("user,item\na,x\nb,x\nb,y\n", [], "no user has the three events"),
        ("user,item\na,x\na,y\na,z\n", [], "no user has two training events"),
        (GOOD, ["--set", "train.learning_rate=1e30", "--set", "train.batch_targets=8"], "loss is not finite"),
        (GOOD, ["--set", "train.learning_rate=1e30"], "not finite"),
    ],
    ids=lambda value: "good" if value == GOOD else None,
)
def test_a_mistake_gets_one_message_and_leaves_nothing(seqrec, tmp_path, log, options, message):
    (tmp_path / "log.csv").write_text(log)
    status, printed = seqrec("run", "log.csv", "--out", "run", *SET_QUICK, *options)
    assert status == 2
    assert message in printed.split("Error: ")[1]
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_ids_are_printed_as_text(seqrec, tmp_path):
    (tmp_path / "log.csv").write_text("user,item\n" + "u,[/bold]\nu,\x1b[2J\n" * 3)
    status, printed = seqrec("run", "log.csv", "--out", "run", "--model", "popular")
    assert (status, "[/bold]" in printed, r"\x1b[2J" in printed, "\x1b[2J" in printed) == (
        0,
        True,
        True,
        False,
    )


def test_a_messy_log_on_the_command_line(seqrec, tmp_path):
    header, *lines = GOOD.replace("i1\n", "café\n").splitlines(keepends=True)
    (tmp_path / "a.csv").write_text(header + "".join(lines[:50]), "cp1252")
    (tmp_path / "b.csv").write_text(header + "".join(lines[50:]) + "broken\n", "cp1252")
    options = "--encoding", "cp1252", "--drop-users", "u1,u2"
    status, printed = seqrec("prepare", "a.csv", "b.csv", "--out", "data", "--bad-rows", "bad.csv", *options)
    assert status == 0
    assert all(text in printed for text in ("Set aside 1 malformed", "38 users", "History lengths: 4 to 9"))
    assert seqrec("train", "data", "--out", "run", "--model", "popular")[0] == 0
    assert "--encoding cp1252" in seqrec("recommend", "run", "--log", "a.csv")[1]
    assert seqrec("recommend", "run", "--log", "a.csv", *options)[0] == 0
    assert "unknown public set" in seqrec("data", "ml-2m")[1]


@pytest.mark.parametrize("words", [[], ["run"]])
def test_help_loads_no_heavy_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "seqrec", *words, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "recommend" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"typer", "torch", "ray", "duckdb", "pyarrow", "numpy"} == {"typer"}


def test_the_rating_commands(seqrec, rated_run, tmp_path):
    (tmp_path / "log.csv").write_text(GOOD)
    status, printed = seqrec("run", "log.csv", "--out", "run", "--model", "s2pnm", "--task", "rating")
    assert (status, "the rating task needs ratings" in printed, (tmp_path / "run").exists()) == (
        2,
        True,
        False,
    )

    assert f"{rated_run.metrics['test']['rolling']['rmse']:.4f}" in seqrec("evaluate", rated_run.path)[1]
    assert (
        f"{rated_run.predict('log.csv')['prediction'][0].as_py():.4f}"
        in seqrec("predict", rated_run.path, "log.csv")[1]
    )
    assert f"{rated_run.atoms()['score'][0].as_py():.4f}" in seqrec("atoms", rated_run.path)[1]
    assert seqrec("atoms", rated_run.path, "--user", "u1", "--out", "atoms.csv")[0] == 0
    assert (tmp_path / "atoms.csv").read_text().startswith('"event","item_id","atom","weight"')
