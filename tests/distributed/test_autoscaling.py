"""Jobs submitted to the cluster of `make cluster-up` scale its simulated GPU nodes from zero, and back."""

import json
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet
import pytest
import yaml

from tests.helpers import QUICK
from tests.servers import RAY, ROOT, Command, set_options

pytestmark = [pytest.mark.ray, pytest.mark.timeout(400)]

BRIEFLY = set_options(QUICK | {"train.epochs": 1})


class LocalCluster:
    def __init__(self, folder):
        self.folder, self.state, self.home = folder, folder / "state", folder / "home"
        self.home.mkdir()
        (folder / "work").mkdir()
        config = yaml.safe_load((ROOT / "cluster/local.yaml").read_text())
        config |= {"idle_timeout_minutes": 8 / 60, "max_workers": 3}
        (folder / "local.yaml").write_text(yaml.safe_dump(config))
        self.listening = set()

    def script(self, action, status=0):
        words = [sys.executable, "scripts/local_cluster.py", action, f"--state={self.state}", "--port=0"]
        with Command([*words, f"--config={self.folder / 'local.yaml'}"], {"HOME": str(self.home)}) as command:
            return command.ends(status)

    def up(self):
        self.script("up")
        self.keeper = psutil.Process(json.loads((self.state / "keeper.json").read_text())["pid"])
        exported = subprocess.check_output(["sh", "-c", ". ./env && /usr/bin/env"], cwd=self.state, env={})
        self.environment = dict(line.split("=", 1) for line in exported.decode().splitlines())
        self.token_file = Path(self.environment["RAY_AUTH_TOKEN_PATH"])

    def get(self, path, token):
        url = f"{self.environment['RAY_API_SERVER_ADDRESS']}{path}"
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    def gpu_nodes(self):
        nodes = self.get("/api/v0/nodes", self.token_file.read_text())["data"]["result"]["result"]
        return sum(node["state"] == "ALIVE" and "GPU" in node["resources_total"] for node in nodes)

    def submit(self, *words, program=("-m", "seqrec")):
        submit = [*RAY, "job", "submit", "--working-dir=.", "--", "python", *program, *words]
        return Command(submit, self.environment, self.folder / "work")

    def processes(self):
        """Also notes the addresses on which they listen."""
        found = [self.keeper, *self.keeper.children(recursive=True)]
        for process in found:
            with suppress(psutil.Error):
                sockets = process.net_connections("tcp")
                self.listening |= {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        return found

    def watch(self, job):
        """Each number of GPU nodes, from now until the job has ended and the nodes have gone."""
        counts, last_running = [], time.monotonic()
        while not counts or job.process.poll() is None or counts[-1]:
            if job.process.poll() is None:
                last_running = time.monotonic()
            assert time.monotonic() - last_running < 60, f"GPU nodes outlast the job: {counts}\n{job.output}"
            assert len(counts) < 300, f"the job does not end\n{job.output}"
            counts.append(self.gpu_nodes())
            self.processes()
            time.sleep(1)
        return counts


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    cluster = LocalCluster(tmp_path_factory.mktemp("local"))
    try:
        cluster.up()
        yield cluster
    finally:
        cluster.script("down")


def test_a_training_job_scales_from_zero_to_two_gpu_nodes_and_back(local, shop):
    out = Path(local.environment["SEQREC_STORAGE"], "run")
    with local.submit(
        "train", shop.path, f"--out={out}", "--workers=2", "--gpus-per-worker=1", *BRIEFLY
    ) as job:
        counts = local.watch(job)
        job.ends()
    assert (counts[0], max(counts), counts[-1]) == (0, 2, 0)
    assert json.loads((out / "metrics.json").read_text())["workers"] == 2


def test_a_sweep_scales_from_zero_to_two_gpu_nodes_and_back(local, shop):
    out = Path(local.environment["SEQREC_STORAGE"], "sweep")
    (local.folder / "work/grid.yaml").write_text("train.learning_rate: [0.01, 0.02]")
    with local.submit(
        "tune", shop.path, f"--out={out}", "--grid=grid.yaml", "--gpus-per-worker=1", *BRIEFLY
    ) as job:
        counts = local.watch(job)
        job.ends()
    assert (counts[0], max(counts), counts[-1]) == (0, 2, 0)
    assert pyarrow.parquet.read_table(out / "trials.parquet")["status"].to_pylist() == ["finished"] * 2
    assert (out / "best/metrics.json").exists()


def test_a_job_that_can_never_fit_fails_without_starting_a_node(local, shop, tmp_path):
    with local.submit(
        "train", shop.path, f"--out={tmp_path}/run", "--workers=5", "--gpus-per-worker=1"
    ) as job:
        assert not any(local.watch(job))
        output = job.ends(1)
    assert "Error: the job asks for 5 worker(s) with 1 CPU and 1 GPU each" in output
    assert "Traceback" not in output


BUSY = """
import threading, ray
from seqrec.distributed import waiting
ray.init()
other = ray.util.placement_group([{"GPU": 1}])
other.wait(120)
waiting.STALL_SECONDS = 1
threading.Timer(4, ray.util.remove_placement_group, [other]).start()
waiting.wait_for_room(3, {"CPU": 1, "GPU": 1}, 120, print)
"""


def test_a_job_that_fits_once_another_has_ended_is_not_refused(local):
    with local.submit(program=("-c", BUSY)) as job:
        job.ends()
    assert local.gpu_nodes() == 3


def test_the_cluster_is_private_and_down_ends_it_and_nothing_else(local):
    with pytest.raises(urllib.error.HTTPError, match=r"40[13]"):
        local.get("/api/jobs/", "another token")
    assert "up already" in local.script("up", status=1)
    token, scratch = local.token_file.read_bytes(), local.token_file.parent
    files = [*scratch.glob("**/logs/**/*"), *local.folder.rglob("*")]
    assert not [file for file in files if file.is_file() and token in file.read_bytes()]

    processes = local.processes()
    with Command(["tail", "-f", scratch / "session_latest/logs/gcs_server.out"]) as bystander:
        local.script("down")
        assert bystander.process.poll() is None
    assert {address.removeprefix("::ffff:") for address in local.listening} == {"127.0.0.1"}
    assert not [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert not scratch.exists()
    assert not list(local.home.iterdir())
