"""Job files, and jobs on a real cluster of several nodes, with its storage in S3."""

import io
import json
import shutil
import sys
import tomllib

import pyarrow.parquet as pq
import pytest
import yaml

import seqrec
from seqrec import SeqrecError
from seqrec.api import running
from seqrec.distributed.placement import Placement
from seqrec.jobs import read_job
from seqrec.runtime import Runtime
from seqrec.storage.lease import Lease, leased
from seqrec.training.job import guarded
from seqrec.training.journal import Archive
from tests.helpers import CPU, QUICK
from tests.servers import ROOT, Cluster, Command, set_options, until

JOBS = sorted(set((ROOT / "jobs").glob("*.yaml")) - {ROOT / "jobs/runtime-env.yaml"})
SETTINGS = QUICK | {"train.epochs": 6, "train.batch_targets": 128, "train.batch_users": 2}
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
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())["pip"]
    assert listed == [requirement for requirement in needed if not requirement.startswith("ray")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_job_file_keeps_its_text_however_it_was_saved(encoding, newline, tmp_path):
    (tmp_path / "job.yaml").write_text(TEXT, encoding, newline=newline)
    options = read_job(tmp_path / "job.yaml")
    assert Placement.take(options).workers == (1, 4)
    assert options == {
        "log": "events.csv",
        "out": "run",
        "user": "007",
        "item": "no",
        "settings": {"train.epochs": 3},
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("out: other", "line 9: out is given twice"),
        ("wokers: 2", "'wokers'"),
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
    run = running.run(shop_log, job=tmp_path / "job.yaml", settings={"train.epochs": 1})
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


@pytest.fixture(scope="module")
def cluster(s3_server):
    with Cluster(s3_server.environment) as started:
        yield started


@pytest.fixture
def project(tmp_path):
    """A checkout as a user has it, with files that must stay at home."""
    for name in ("seqrec", "jobs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / ".gitignore", tmp_path)
    for name in (".env", "runs/old/metrics.json", "data/events.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("private")
    return tmp_path


def losses(metrics):
    return [epoch["loss"] for epoch in metrics["epochs"]]


@pytest.mark.ray
@pytest.mark.timeout(400)
@pytest.mark.parametrize("lost", ["worker", pytest.param("node", marks=pytest.mark.slow)])
def test_a_submitted_job_goes_from_s3_to_s3_through_a_kill(lost, cluster, project, shop_log, s3, s3_server):
    cluster.have_nodes(2)
    s3_server.put(f"{s3}/logs/events.csv", shop_log.read_bytes())
    words = "run", "--job=jobs/ufrec.yaml", "--gpus-per-worker=0", "--cpus-per-worker=1", "--no-refit"
    words += tuple(set_options(SETTINGS))
    storage = [f"--runtime-env-json={json.dumps({'env_vars': {'SEQREC_STORAGE': s3}})}"]
    with cluster.submit(project, *words, f"--out={s3}/unbroken", options=storage) as job:
        job.says("epoch   1")
        uploaded = {path.name for path in cluster.folder.glob("session_latest/runtime_resources/*/*/*")}
        assert "seqrec" in uploaded and not uploaded & {".env", "runs", "data"}
        output = job.ends()
    with cluster.submit(project, *words, "--checkpoint-seconds=0.2", options=storage) as job:
        job.says("epoch   1")
        if lost == "worker":
            cluster.train_workers()[0].kill()
        else:
            cluster.kill_node()
            cluster.have_nodes(2)
        output += job.ends()
    assert "a worker was lost" in output and "Traceback" not in output

    objects = s3_server.objects(s3)
    unbroken, broken = (json.loads(objects[f"{name}/metrics.json"]) for name in ("unbroken", "runs/ufrec"))
    assert (broken["runtime"], broken["workers"], broken["resumed_from_step"] > 0) == ("ray", 2, True)
    assert losses(broken) == pytest.approx(losses(unbroken), abs=1e-6)
    assert len(pq.read_table(io.BytesIO(objects["runs/ufrec/recommendations.parquet"]))) == 601 * 10
    for content in [output.encode(), *objects.values(), *(path.read_bytes() for path in cluster.logs())]:
        assert s3_server.secret.encode() not in content and cluster.token.encode() not in content


@pytest.mark.ray
def test_a_job_that_would_lose_its_output_fails(cluster, project, shop_log):
    with cluster.submit(project, "run", shop_log, "--out=runs/first") as job:
        assert "which Ray deletes" in job.ends(1)


@pytest.mark.ray
def test_a_request_that_can_never_be_met_fails(cluster, shop, tmp_path):
    hasty = "from seqrec.distributed import waiting; waiting.STALL_SECONDS = 2; import seqrec.__main__"
    words = "train", shop.path, f"--out={tmp_path}/run", "--gpus-per-worker=1", f"--address={cluster.address}"
    with Command([sys.executable, "-c", hasty, *words], cluster.environment) as command:
        assert "can never hold" in command.ends(2)
    assert not (tmp_path / "run").exists()


@pytest.mark.ray
@pytest.mark.timeout(400)
def test_an_elastic_run_outlives_its_driver_and_a_node_and_finishes_on_one_worker(cluster, shop, tmp_path):
    cluster.have_nodes(2)
    settings = SETTINGS | {"model.dropout": 0}
    words = "train", shop.path, "--out", tmp_path / "run", "--workers=1:2", *set_options(settings)
    with cluster.seqrec(*words) as command:
        command.says("epoch   1")
        command.process.kill()
    until(lambda: not cluster.train_workers())
    with cluster.seqrec(*words) as command:
        command.says("Resuming")
        assert "on 2 Ray worker(s)" in command.output
        cluster.kill_node()
        assert "on 1 Ray worker(s)" in command.ends()
    shrunk, alone = seqrec.load(tmp_path / "run"), seqrec.train(shop, tmp_path / "alone", settings=settings)
    assert shrunk.metrics["workers"] == 1
    assert losses(shrunk.metrics) == pytest.approx(losses(alone.metrics), abs=1e-3)


@pytest.mark.ray
@pytest.mark.slow
def test_an_elastic_run_starts_on_what_is_free_and_grows_when_more_is(cluster, shop, tmp_path):
    cluster.have_nodes(2)
    hold = "import ray, signal; ray.util.placement_group([{'CPU': 1}]).wait(); print('held'); signal.pause()"
    train = "from seqrec.distributed import elastic; elastic.RESIZE_SECONDS = 0; import seqrec.__main__"
    settings = SETTINGS | {"train.epochs": 40, "train.patience": 40}
    words = "train", shop.path, "--out", tmp_path, "--workers=1:2", *set_options(settings)
    environment = cluster.environment | {"RAY_ADDRESS": cluster.address}
    with Command([sys.executable, "-uc", hold], environment) as other_job:
        other_job.says("held")
        with Command([sys.executable, "-c", train, *words], environment) as command:
            command.says("epoch   1")
            assert "on 1 Ray worker(s)" in command.output
            other_job.process.kill()
            output = command.ends()
    assert [output.count(f"epoch {epoch:3}  loss") for epoch in range(1, 41)] == [1] * 40
    assert seqrec.load(tmp_path).metrics["workers"] == 2


@pytest.mark.ray
def test_a_sweep_outlives_a_trials_process_and_gives_lasting_points_their_seeds(cluster, shop, tmp_path):
    cluster.have_nodes(1)
    (tmp_path / "grid.yaml").write_text("train.learning_rate: [0.006, 1.0e-5]")
    options = "--grid", tmp_path / "grid.yaml", "--search=asha", "--seeds=2", "--concurrent-trials=1"
    with cluster.seqrec(
        "tune", shop.path, "--out", tmp_path / "out", *options, *set_options(SETTINGS)
    ) as command:
        until(lambda: list(tmp_path.glob("out/trials/0000/checkpoints/stage*")))
        cluster.train_workers(".train")[0].kill()
        command.says("Best on validation")
        assert "Traceback" not in command.output and "FileNotFoundError" not in command.output
    trials = pq.read_table(tmp_path / "out/trials.parquet")
    assert trials["status"].to_pylist() == ["finished", "finished", "stopped", "skipped"]
    assert trials["epochs"].to_pylist() == [6, 6, 2, 0]
