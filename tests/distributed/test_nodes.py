"""Jobs on a real cluster of several nodes, with its storage in S3."""

import io
import json
import re
import shutil
import sys
import time

import pyarrow.parquet as pq
import pytest

import seqrec
from tests.helpers import QUICK
from tests.servers import ROOT, Cluster, Command, set_options, until

pytestmark = pytest.mark.ray

SETTINGS = QUICK | {"train.epochs": 6, "train.batch_targets": 128, "train.batch_users": 2}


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


@pytest.mark.timeout(400)
def test_a_submitted_job_goes_from_s3_to_s3_through_the_loss_of_a_worker_and_of_a_node(
    cluster, project, shop_log, s3, s3_server
):
    def next_checkpoint():
        before = set(s3_server.names(f"{s3}/runs/ufrec/checkpoints"))
        until(lambda: time.sleep(0.2) or set(s3_server.names(f"{s3}/runs/ufrec/checkpoints")) - before)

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
        next_checkpoint()
        cluster.train_workers()[0].kill()
        job.says("a worker was lost")
        next_checkpoint()
        cluster.kill_node()
        cluster.have_nodes(2)
        output += job.ends()
    assert output.count("a worker was lost") == 2 and not re.search(r"Traceback|\wWarning", output)

    objects = s3_server.objects(s3)
    unbroken, broken = (json.loads(objects[f"{name}/metrics.json"]) for name in ("unbroken", "runs/ufrec"))
    assert (broken["runtime"], broken["workers"], broken["resumed_from_step"] > 0) == ("ray", 2, True)
    assert losses(broken) == pytest.approx(losses(unbroken), abs=1e-6)
    assert len(pq.read_table(io.BytesIO(objects["runs/ufrec/recommendations.parquet"]))) == 601 * 10
    for content in [output.encode(), *objects.values(), *(path.read_bytes() for path in cluster.logs())]:
        assert s3_server.secret.encode() not in content and cluster.token.encode() not in content


def test_a_job_that_would_lose_its_output_fails(cluster, project, shop_log):
    with cluster.submit(project, "run", shop_log, "--out=runs/first") as job:
        assert "which Ray deletes" in job.ends(1)


def test_a_request_that_can_never_be_met_fails(cluster, shop, tmp_path):
    hasty = "from seqrec.distributed import waiting; waiting.STALL_SECONDS = 2; import seqrec.__main__"
    words = "train", shop.path, f"--out={tmp_path}/run", "--gpus-per-worker=1", f"--address={cluster.address}"
    with Command([sys.executable, "-c", hasty, *words], cluster.environment) as command:
        assert "can never hold" in command.ends(2)
    assert not (tmp_path / "run").exists()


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
