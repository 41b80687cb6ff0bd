"""The shipped cluster files pass `seqrec cluster check`, and spoilt copies of them do not."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import ray
import yaml

import seqrec
from tests.helpers import blocks

ROOT = Path(__file__).parents[2]
FILES = sorted(path.stem for path in (ROOT / "cluster").glob("*.yaml"))
PROJECT = ROOT / "pyproject.toml"
TAG = "seqrec:0.1.0-ray2.61.0"


def shipped(name):
    return ROOT / f"cluster/{name}.yaml"


@pytest.fixture
def edited(tmp_path):
    def edit(name, *changes):
        text = shipped(name).read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "cluster.yaml").write_text(text)
        return tmp_path / "cluster.yaml"

    return edit


@pytest.mark.parametrize("name", FILES)
def test_a_shipped_file_is_valid_and_holds_four_gpu_workers_but_not_five(name):
    found = seqrec.check_cluster(shipped(name), workers=4, gpus_per_worker=1, cpus_per_worker=3)
    assert (found.problems, found.fits) == ([], True)
    assert all(warning.startswith("replace the placeholders") for warning in found.warnings)
    assert not found.head.resources.get("GPU")
    assert not seqrec.check_cluster(shipped(name), workers=5, gpus_per_worker=1).ok


@pytest.mark.parametrize("job", sorted({*ROOT.glob("jobs/*.yaml")} - {ROOT / "jobs/runtime-env.yaml"}))
def test_a_shipped_job_fits_on_every_shipped_cluster(job):
    assert {seqrec.check_cluster(shipped(name), job).fits for name in FILES} == {True}


def test_the_files_name_the_image_that_the_dockerfile_builds():
    tag = f"seqrec:{seqrec.__version__}-ray{ray.__version__}"
    dockerfile = (ROOT / "cluster/Dockerfile").read_text()
    assert all(tag in shipped(name).read_text() for name in FILES if name != "local")
    assert set(re.findall(r"ray(?::|==)?(\d[\d.]+)", dockerfile)) == {ray.__version__}
    assert re.search(r"torch==(\d+\.\d+)", dockerfile).expand(r"torch>=\1") in PROJECT.read_text()
    assert f"-py{(ROOT / '.python-version').read_text().strip().replace('.', '')}-" in dockerfile


def test_ray_accepts_the_launcher_files():
    from ray.autoscaler._private.util import prepare_config, validate_config

    for name in ("aws", "gcp"):
        config = prepare_config(yaml.safe_load(shipped(name).read_text()))
        validate_config(config)
        assert config["head_setup_commands"] == config["worker_setup_commands"] == []


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("aws", "idle_timeout_minutes", "idle_timout_minutes", "did you mean 'idle_timeout_minutes'"),
        ("aws", "    min_workers", "    min_worker", "'min_worker' in available_node_types.gpu"),
        ("aws", "cache_stopped_nodes", "cache_stoped_nodes", "'cache_stoped_nodes' in provider"),
        ("aws", "type: aws", "type: amazon", "provider.type must be one of"),
        ("aws", "MarketType", "Market_Type", "did you mean 'MarketType'"),
        ("aws", "VolumeSize: 200", "VolumeSize: big", r"\[0\].Ebs.VolumeSize must be of type integer"),
        ("aws", "g5.xlarge", "m5.xlarge", "its machine type m5.xlarge has none"),
        ("aws", "GPU: 1", "gpu: 1", "unknown resource 'gpu'.*'GPU'"),
        ("aws", "GPU: 1", "GPU: 0.5", "GPU must be of type integer"),
        ("aws", TAG, "seqrec:latest", "docker.image is not pinned"),
        ("aws", TAG, "seqrec", "docker.image is not pinned"),
        ("aws", TAG, "seqrec:ray2.40.0", "runs Ray 2.40.0"),
        ("aws", "  container_name", "  worker_image: a/b:ray2.61.1\n  container_name", "Ray versions differ"),
        ("aws", "  container_name", "  head_image: rayproject/ray:2.61.0\n  container_name", "-py314"),
        ("aws", TAG, "seqrec:ray2.61.0-py313", "-py314"),
        ("aws", TAG, "seqrec:ray2.61.0-py315", "-py314"),
        ("aws", "  container_name: seqrec\n", "", "needs a container_name"),
        ("aws", "\nsetup_commands: []", "\nsetup_commands: [pip install -U ray]", "not pinned"),
        ("aws", "\nsetup_commands: []", "\nsetup_commands:\n- pip install 'ray[data]==2.60.0'", "differ"),
        ("aws", "host=127.0.0.1", "host 0.0.0.0", "dashboard is open"),
        ("aws", "--dashboard-host", "--dashbord-host", "did you mean 'dashboard-host'"),
        ("aws", "auth_mode: token", "auth_mode: disabled", "authentication off"),
        ("aws", "AWS_DEFAULT_REGION=us-east-1", "RAY_AUTH_MODE=disabled", "authentication off"),
        ("aws", "    --autoscaling-config=~/ray_bootstrap_config.yaml\n", "", "--autoscaling-config"),
        ("aws", " --address=$RAY_HEAD_IP:6379", "", "--address"),
        ("aws", "\nmax_workers: 4", "\nmax_workers: 0", "cannot scale"),
        ("aws", "min_workers: 0", "min_workers: 5", "has 5 and 4"),
        ("aws", "head_node_type: head", "head_node_type: main", "must be one of available_node_types"),
        (
            "aws",
            "GroupName: seqrec",
            "IpPermissions: [{FromPort: 8265, ToPort: 8265, IpRanges: [{CidrIp: 0.0.0.0/0}]}]",
            "more than SSH",
        ),
        ("gcp", "g2-standard-4", "n2-standard-4", "has none"),
        ("gcp", "{CPU: 4, GPU: 1}", "{GPU: 1}", "gpu offers no CPU"),
        ("gcp", "project_id: YOUR-PROJECT", "project_id:", "project_id is missing"),
        ("local", "    max_workers: 4", "    max_workers: 0", "cannot scale"),
        ("raycluster", "maxReplicas", "maxReplica", r"workerGroupSpecs\[0\]; did you mean 'maxReplicas'"),
        ("raycluster", " limits:", " limit:", "did you mean 'limits'"),
        ("raycluster", "secretRef: {name", "secretRef: {nme", r"envFrom\[0\].secretRef; did you mean 'name'"),
        ("raycluster", "Seconds: 300", "Seconds: -1", "idleTimeoutSeconds breaks the rule `minimum: 0`"),
        ("raycluster", "  name: seqrec\n", "  nmae: seqrec\n", "unknown key 'nmae' in metadata"),
        ("raycluster", "              image: *image\n", "", r"containers\[0\].image is missing"),
        ("raycluster", '  rayVersion: "2.61.0"', "  rayVersion:", "spec.rayVersion is missing"),
        ("raycluster", "ClusterIP", "Cluster", "serviceType must be one of"),
        ("raycluster", "ray.io/v1", "ray.io/v1alpha1", "apiVersion must be"),
        ("raycluster", 'nvidia.com/gpu: "1"', 'nvidia.com/gpus: "1"', "did you mean 'nvidia.com/gpu'"),
        ("raycluster", 'nvidia.com/gpu: "1"', 'gpu: "1"', "unknown resource 'gpu'"),
        ("raycluster", "memory: 16Gi", "memory: 16GB", "cannot read the resources of gpu"),
        ("raycluster", 'num-gpus: "0"', 'num-gpus: "1"', "head offers a GPU"),
        ("raycluster", 'num-cpus: "4"', "num-cpus: 4", "num-cpus must be text"),
        ("raycluster", 'cpu: "6"', "cpu: 5.5", "limits.cpu must be text, in quotes or of type integer"),
        ("raycluster", "num-cpus", "num_cpus", "did you mean 'num-cpus'"),
        ("raycluster", "ClusterIP", "LoadBalancer", "dashboard is open"),
        ("raycluster", "serviceType: ClusterIP", "enableIngress: true", "dashboard is open"),
        ("raycluster", "mode: token", "mode: disabled", "no token authentication"),
        ("raycluster", "  authOptions:\n    mode: token", "", "no token authentication"),
        ("raycluster", "Autoscaling: true", "Autoscaling: false", "gpu cannot scale beyond 0"),
        ("rayjob", '"2.61.0"', '"2.61.1"', "Ray versions differ"),
        ("rayjob", "image: *image", "image: rayproject/ray:nightly-py314", "image of gpu is not pinned"),
        ("rayjob", "  entrypoint:", "  jobId:", "entrypoint is missing"),
    ],
)
def test_a_mistake_is_named(edited, name, old, new, message):
    found = seqrec.check_cluster(edited(name, old, new))
    assert not found.ok
    assert re.search(message, "\n".join(found.problems))


def test_the_defaults_that_ray_would_use_are_checked(tmp_path):
    (tmp_path / "bare.yaml").write_text("cluster_name: bare\nprovider: {type: aws, region: us-east-1}")
    problems = "\n".join(seqrec.check_cluster(tmp_path / "bare.yaml").problems)
    assert "Ray's default setup_commands[1] installs a Ray that is not pinned" in problems
    assert "dashboard is open" in problems


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("aws", "AWS_DEFAULT_REGION=us-east-1", "AWS_SECRET_ACCESS_KEY=hunter2"),
        ("aws", "cache_stopped_nodes: false", "aws_credentials: {aws_secret_access_key: hunter2}"),
        ("rayjob", 'SEQREC_STORAGE, value: "s3://YOUR-BUCKET/seqrec"', "RAY_AUTH_TOKEN, value: hunter2"),
    ],
)
def test_a_secret_is_refused_and_not_repeated(edited, name, old, new):
    found = seqrec.check_cluster(edited(name, old, new))
    assert "secret" in found.problems[0]
    assert "hunter2" not in repr(found)


@pytest.mark.parametrize(
    ("changes", "request_", "most"),
    [
        ((), {"gpus_per_worker": 0.25}, 16),
        ((), {"gpus_per_worker": 0.1, "cpus_per_worker": 0.1}, 40),
        ((), {"gpus_per_worker": 0.25, "cpus_per_worker": 3}, 4),  # CPUs are not pooled across nodes
        ((), {"cpus_per_worker": 2}, 10),  # two of them on the head
        (("\nmax_workers: 4", "\nmax_workers: 2"), {"gpus_per_worker": 1}, 2),
        (("    max_workers: 4", "    max_workers: 3"), {"gpus_per_worker": 1}, 3),
        (("    max_workers: 4\n", ""), {"gpus_per_worker": 1}, 4),
    ],
)
def test_workers_are_packed_on_nodes_up_to_each_limit(edited, changes, request_, most):
    file = edited("aws", *changes)
    assert seqrec.check_cluster(file, workers=most, **request_).fits is True
    assert seqrec.check_cluster(file, workers=most + 1, **request_).fits is False


def test_a_stock_image_of_our_python_and_ray_is_accepted(edited):
    python = (ROOT / ".python-version").read_text().strip().replace(".", "")
    file = edited("rayjob", f"YOUR-REGISTRY/{TAG}", f"rayproject/ray:{ray.__version__}-py{python}-cpu")
    assert seqrec.check_cluster(file).problems == []


def test_what_kubernetes_fills_in_or_drops_may_be_left_out_or_empty(edited):
    file = edited("raycluster", "      minReplicas: 0\n", "", "rayStartParams: {}", "rayStartParams:")
    assert seqrec.check_cluster(file, workers=4, gpus_per_worker=1).ok


def test_a_cluster_without_an_autoscaler_has_only_its_replicas(edited):
    file = edited("raycluster", "Autoscaling: true", "Autoscaling: false", " replicas: 0", " replicas: 2")
    assert [seqrec.check_cluster(file, workers=n, gpus_per_worker=1).ok for n in (2, 3)] == [True, False]


def test_resources_left_to_the_cloud_give_no_false_never(edited):
    file = edited("aws", "{CPU: 4, GPU: 1}", "{}")
    assert seqrec.check_cluster(file).ok
    found = seqrec.check_cluster(file, gpus_per_worker=1)
    assert (found.fits, found.ok) == (None, False)
    assert "state the CPU and GPU of gpu" in found.problems[0]


def test_a_job_file_is_read_and_options_override_it(tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text("log: ${NOT_SET}/log.csv\nworkers: 2:8\ngpus_per_worker: 1\n")
    found = seqrec.check_cluster(shipped("local"), job)
    assert (found.fits, found.warnings) == (True, ["the job will never grow to its 8 workers"])
    assert seqrec.check_cluster(shipped("local"), job, cpus_per_worker=5).fits is False
    job.write_text("workers: 8\ngpu_per_worker: 1\n")
    with pytest.raises(seqrec.SeqrecError, match="did you mean 'gpus_per_worker'"):
        seqrec.check_cluster(shipped("local"), job)


def test_json_and_other_kubernetes_objects_are_read(tmp_path):
    cluster = json.dumps(yaml.safe_load(shipped("raycluster").read_text()))
    (tmp_path / "all.yaml").write_text(f"kind: Namespace\n---\n{cluster}\n---\n")
    assert seqrec.check_cluster(tmp_path / "all.yaml", gpus_per_worker=1).fits


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "neither"),
        ("log: events.csv", "neither"),
        ("kind: RayJob\n---\nkind: RayCluster", "2 clusters"),
        ("provider: [RAY_AUTH_TOKEN=hunter2", "not valid YAML"),
        ("max_workers: 4\nmax_workers: 0", "line 2: max_workers is given twice"),
        ("provider: &loop [*loop]", "not valid YAML"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "too large"),
    ],
)
def test_a_file_that_cannot_be_checked_gets_one_message(tmp_path, text, message):
    (tmp_path / "file.yaml").write_text(text)
    with pytest.raises(seqrec.SeqrecError, match=message) as raised:
        seqrec.check_cluster(tmp_path / "file.yaml")
    assert "hunter2" not in str(raised.value)


def test_the_command_uses_no_network_and_its_status_tells(edited):
    # An audit hook sees a call before it is made.
    program = (
        "import os, sys; from seqrec.cli import main; network = 'socket.connect', 'socket.getaddrinfo';"
        "sys.addaudithook(lambda event, _: event in network and os._exit(9));"
        "main()"
    )

    def check(*arguments):
        command = [sys.executable, "-c", program, "cluster", "check", *arguments]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    status, output = check(shipped("aws"), "--workers=2:4", "--gpus-per-worker=1")
    assert (status, "The job can be scheduled" in output) == (0, True)
    status, output = check(shipped("rayjob"), "--workers=5", "--gpus-per-worker=1")
    assert (status, "needs 5 worker(s) with 1 CPU and 1 GPU each" in output) == (2, True)
    status, output = check(edited("gcp", "auth_mode: token", "auth_mode: disabled"))
    assert (status, "authentication off" in output) == (2, True)


def test_the_documented_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(blocks("clusters.md", "python")[0], names)
    assert "can never be scheduled" in names["found"].schedule
