"""Real parts for tests and benchmarks: an S3 server, a Ray cluster of several nodes, seqrec as a process."""

import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import psutil
from moto.server import ThreadedMotoServer

ROOT = Path(__file__).parents[1]
RAY = [sys.executable, "-m", "ray.scripts.scripts"]
# `ray start` will not join a cluster that is kept to loopback, so a node is started as Ray's own tests do.
NODE = """
import signal, sys
from ray._private import utils
from ray._private.node import Node
from ray._private.parameter import RayParams

utils.get_dashboard_dependency_error = ImportError  # for the light agent of a minimal install
node = Node(RayParams(
    gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=1, num_gpus=0, object_store_memory=10**8,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0, include_log_monitor=False,
    temp_dir=sys.argv[2],
))
print("Ray runtime started")
signal.pause()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=120, explain=lambda: "waited in vain"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.05)
    return result


def kill_tree(process):
    """kill -9 for a process and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait(10)


def set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


class Command:
    """A process with its output in a file. Leaving the block kills what is left of it."""

    def __init__(self, words, environment=None, cwd=ROOT):
        self.sink = tempfile.NamedTemporaryFile(prefix="seqrec-output-")  # noqa: SIM115
        self.process = psutil.Popen(
            list(map(str, words)),
            stdout=self.sink,
            stderr=self.sink,
            cwd=cwd,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {}),
        )

    @classmethod
    def seqrec(cls, *words, **options):
        return cls([sys.executable, "-m", "seqrec", *words], **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill_tree(self.process)
        self.sink.close()

    @property
    def output(self):
        return os.pread(self.sink.fileno(), 1 << 24, 0).decode(errors="replace")

    def says(self, text, times=1):
        until(
            lambda: self.output.count(text) >= times or self.process.poll() is not None,
            explain=lambda: self.output,
        )
        assert self.output.count(text) >= times, self.output

    def ends(self, status=0, seconds=150):
        until(lambda: self.process.poll() is not None, seconds, lambda: self.output)
        assert self.process.returncode == status, self.output
        return self.output


class S3Server:
    def __init__(self):
        self.port, self.secret = free_port(), f"secret{secrets.token_hex(12)}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.Session("test", self.secret, region_name="us-east-1").client(
            "s3", endpoint_url=self.environment["AWS_ENDPOINT_URL"]
        )
        logging.getLogger("werkzeug").setLevel(logging.ERROR)

    def __enter__(self):
        self.server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self.server.start()
        return self

    def __exit__(self, *_):
        self.server.stop()

    @contextmanager
    def away(self):
        """Connections are refused, and the objects are there again afterwards."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def new_bucket(self):
        self.client.create_bucket(Bucket=(name := f"bucket-{secrets.token_hex(4)}"))
        return f"s3://{name}"

    def put(self, url, content):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        self.client.put_object(Bucket=bucket, Key=key, Body=content)

    def names(self, url):
        """The key of each file below a URL."""
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        entries = self.client.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
        return [entry["Key"] for entry in entries if not entry["Key"].endswith("/")]

    def objects(self, url):
        """The content of each file of a bucket."""
        bucket = url.removeprefix("s3://")
        return {key: self.client.get_object(Bucket=bucket, Key=key)["Body"].read() for key in self.names(url)}


class Cluster:
    """A head without CPUs, with the job server, and nodes of one CPU each. All on loopback."""

    def __init__(self, environment):
        self.folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")  # or the head probes for a cloud
        self.address, self.dashboard, self.token = (
            f"127.0.0.1:{free_port()}",
            free_port(),
            secrets.token_hex(16),
        )
        self.environment = environment | {
            "HOME": str(self.folder),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
            # All nodes share this machine's cores with the other tests.
            "RAY_worker_niceness": "0",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_enable_metrics_collection": "0",
            "RAY_task_events_report_interval_ms": "0",
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_initial_delay_ms": "1000",
            "RAY_health_check_failure_threshold": "3",
        }
        self.started, self.nodes = [], []

    def __enter__(self):
        words = [*RAY, "start", "--head", "--block", "--node-ip-address=127.0.0.1", "--num-cpus=0"]
        words += [f"--port={self.address.partition(':')[2]}", f"--dashboard-port={self.dashboard}"]
        words += [f"--{name}-port={free_port()}" for name in ("ray-client-server", "dashboard-agent-listen")]
        words += ["--min-worker-port=0", "--max-worker-port=0", "--object-store-memory=200000000"]
        try:
            self._start(*words, f"--temp-dir={self.folder}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for command in self.started:
            command.__exit__()
        shutil.rmtree(self.folder, ignore_errors=True)

    def have_nodes(self, count):
        while len(self.nodes) < count:
            # With one folder, each node would replace the others' copy of a job's working directory.
            folder = self.folder / str(len(self.started))
            self.nodes.append(self._start(sys.executable, "-c", NODE, self.address, folder))

    def kill_node(self):
        kill_tree(self.nodes.pop().process)

    def train_workers(self, name="RayTrainWorker"):
        processes = (process for node in self.nodes for process in node.process.children(recursive=True))
        found = []
        for process in processes:
            with suppress(psutil.Error):
                found += [process] if name in "".join(process.cmdline()) else []
        return found

    def seqrec(self, *words):
        return Command.seqrec(*words, f"--address={self.address}", environment=self.environment)

    def submit(self, folder, *words, options=()):
        submit = [
            *RAY,
            "job",
            "submit",
            f"--address=http://127.0.0.1:{self.dashboard}",
            "--working-dir=.",
            *options,
        ]
        return Command([*submit, "--", "python", "-m", "seqrec", *words], self.environment, folder)

    def logs(self):
        return [path for path in self.folder.glob("**/session_2*/logs/**/*") if path.is_file()]

    def _start(self, *words):
        self.started.append(node := Command(words, self.environment | {"PYTHONUNBUFFERED": "1"}))
        node.says("Ray runtime started")
        return node
