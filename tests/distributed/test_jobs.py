"""Job files, and what a job checks before it starts."""

import tomllib

import pyarrow.parquet as pq
import pytest
import yaml

import seqrec
from seqrec import SeqrecError
from seqrec.api.jobs import read_job
from seqrec.distributed.placement import Placement
from seqrec.runtime import Runtime
from seqrec.storage.lease import Lease, leased
from seqrec.training.job import guarded
from seqrec.training.journal import Archive
from tests.helpers import CPU, QUICK
from tests.servers import ROOT

JOBS = sorted(set((ROOT / "jobs").glob("*.yaml")) - {ROOT / "jobs/runtime-env.yaml"})
TEXT = """# Nightly, für die Läden
log: events.csv
out: run
user: 007
item: no
workers: 1:4
settings:
  train.epochs: 3
"""


@pytest.mark.parametrize("job", JOBS, ids=lambda path: path.stem)
def test_each_shipped_job_is_valid_and_states_its_workers_and_gpus(job, monkeypatch, s3):
    monkeypatch.setenv("SEQREC_STORAGE", s3)
    assert {"workers", "gpus_per_worker"} <= read_job(job).keys()
    with pytest.raises(SeqrecError, match=f"no file or folder {s3}/logs/"):  # all else was accepted
        seqrec.run(job=job)
    monkeypatch.delenv("SEQREC_STORAGE")
    with pytest.raises(SeqrecError, match=r"uses \$\{SEQREC_STORAGE\}, which is not set"):
        seqrec.run(job=job)


def test_the_runtime_environment_installs_what_the_package_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["text"]
    listed = yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())["pip"]
    assert listed == [requirement for requirement in needed if not requirement.startswith("ray")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_job_file_keeps_its_text_however_it_was_saved(encoding, newline, tmp_path):
    (tmp_path / "job.yaml").write_text(TEXT, encoding, newline=newline)
    options = read_job(tmp_path / "job.yaml")
    assert Placement.among(options).workers == (1, 4)
    assert options == {
        "log": "events.csv",
        "out": "run",
        "user": "007",
        "item": "no",
        "workers": "1:4",
        "settings": {"train.epochs": 3},
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("out: other", "line 9: out is given twice"),
        ("wokers: 2", "job.yaml has no option 'wokers'; did you mean 'workers'"),
        ("at: 2024-01-01", "has no option 'at'"),
        ("keep: 2", "run has no option 'keep'"),
        ("min-rating: 1\nmin_rating: 2", "min_rating is given twice"),
        ("train: {epochs: 3}", "go under `settings:`"),
        ("search: asha", "give a --grid"),
        ("grid: 5", "a path was expected"),
        ("grid: {seed: [1], seed: [2]}", "seed is given twice"),
        ("refit: perhaps", "'refit'"),
        ("\tk: 3", "not valid YAML"),
        ("grid: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_bad_job_file_is_refused_and_writes_nothing(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text(f"{TEXT}{line}\n", "utf-8")
    with pytest.raises(SeqrecError, match=message):
        seqrec.run(job="job.yaml")
    assert not (tmp_path / "run").exists()


def test_options_given_beside_a_job_file_win(shop_log, tmp_path):
    (tmp_path / "job.yaml").write_text(
        yaml.safe_dump(
            {"log": "${UNSET}/a.csv", "out": str(tmp_path / "run"), "k": 3, "refit": False, "settings": QUICK}
        )
    )
    run = seqrec.run(shop_log, job=tmp_path / "job.yaml", settings={"train.epochs": 1})
    assert (len(run.metrics["epochs"]), run.bundle.description.model.dim, run.metrics["refit"]) == (
        1,
        16,
        False,
    )
    assert max(pq.read_table(run.path / "recommendations.parquet")["rank"].to_pylist()) == 3


@pytest.mark.parametrize("workers", ["0", "3:2", "1:2:3", "two", "1.5", ":2", True])
def test_bad_worker_counts_are_refused(workers):
    with pytest.raises(SeqrecError, match="MIN:MAX"):
        Placement.parse({"workers": workers})


def test_a_worker_refuses_a_folder_of_the_same_name_that_is_not_the_drivers(shop, tmp_path):
    archive = Archive(tmp_path, Lease(tmp_path, "held-on-another-machine"), 300)
    with (
        leased(tmp_path),
        pytest.raises(SeqrecError, match="cannot see"),
        guarded(Runtime(CPU), archive, shop),
    ):
        pass
