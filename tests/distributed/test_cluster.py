"""`connect` against real Ray. Each driver is a process of its own, with an empty home and no Ray settings."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from seqrec import scratch
from seqrec.distributed import inside_job
from tests.servers import until

PRELUDE = """
import json, os, pathlib, signal, sys, time
from seqrec.distributed.cluster import PRIVATE_FOLDER_VARIABLE, connect
from seqrec.errors import SeqrecError
import ray

here = pathlib.Path.cwd()

def pause():
    (here / "paused").touch()
    while not (here / "resume").exists():
        time.sleep(0.05)

def fit(loop):
    from seqrec.distributed.launch import launch
    from seqrec.distributed.placement import Placement

    return launch(lambda runtime: loop(), Placement(workers=1), print)
"""


class Driver:
    """A script that leads its own process session, by which the test knows all that it started."""

    def __init__(self, folder: Path, script: str, variables: dict[str, str]) -> None:
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        temp = folder / ("too-long-for-a-socket" * 4)
        temp.mkdir()
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_", "NCCL_"))}
        environment |= {"HOME": str(self.home), "TMPDIR": str(temp), **variables}
        with (folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-c", PRELUDE + script],
                cwd=folder,
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
                # A test run in the background ignores SIGINT, and Python would inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self) -> str:
        return (self.folder / "output").read_text()

    def processes(self) -> list[psutil.Process]:
        alive = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == self.process.pid and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 180
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.05)

    def wait_for_pause(self) -> None:
        self.wait_until((self.folder / "paused").exists)

    def finish(self) -> int:
        (self.folder / "resume").touch()
        return self.process.wait(120)

    def ray_folder(self) -> Path:
        return Path(self.process_variable("SEQREC_PRIVATE_RAY_FOLDER"))

    def process_variable(self, name: str) -> str:
        return next(p for p in self.processes() if p.name() == "gcs_server").environ()[name]


Start = Callable[..., Driver]


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Start]:
    drivers: list[Driver] = []

    def start(script: str, **variables: str) -> Driver:
        drivers.append(Driver(tmp_path / str(len(drivers)), script, variables))
        return drivers[-1]

    yield start
    for driver in drivers:
        for process in driver.processes():
            with suppress(psutil.Error):
                process.kill()
        driver.process.wait()


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback


def test_inside_job(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("RAY_JOB_CONFIG_JSON_ENV_VAR", raising=False)
    assert not inside_job()
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert inside_job()


@pytest.mark.ray
def test_private_ray_is_quiet_keeps_to_loopback_and_leaves_nothing(start: Start) -> None:
    driver = start(
        """
from seqrec.distributed.launch import launch
from seqrec.distributed.placement import Placement

def loop(_):
    import torch
    total = torch.ones(1)
    torch.distributed.all_reduce(total)
    print("noise")
    pause()
    return total.item()

def state():
    return dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

before = state()
try:
    with connect(None, cpus=1, gpus=1000):
        sys.exit("found 1000 GPUs")
except SeqrecError as error:
    assert "--gpus-per-worker" in str(error)

with connect(None, cpus=os.cpu_count() + 1.5, gpus=0):
    with connect(None, cpus=1, gpus=0):
        pass
    assert ray.is_initialized()
    assert ray.cluster_resources()["CPU"] == os.cpu_count() + 2
    assert launch(loop, Placement(workers=2), print) == 2
assert not ray.is_initialized()
assert state() == before
""",
        RAY_AUTH_MODE="disabled",
    )
    driver.wait_for_pause()
    listening = [c.laddr for p in driver.processes() for c in p.net_connections() if c.status == "LISTEN"]
    assert listening
    assert [address for address in listening if not is_loopback(address.ip)] == []
    # The dashboard's process is the one that probes cloud metadata addresses.
    assert not any("dashboard.py" in " ".join(p.cmdline()) for p in driver.processes())

    folder = driver.ray_folder()
    token = driver.process_variable("RAY_AUTH_TOKEN").encode()
    assert driver.process_variable("RAY_AUTH_MODE") == "token"
    files = [path for root in (folder, driver.folder) for path in root.rglob("*") if path.is_file()]
    assert [path for path in files if token in path.read_bytes()] == []

    assert (driver.finish(), driver.output) == (0, "")
    assert driver.processes() == []
    assert not folder.exists()
    assert list(driver.home.iterdir()) == []


@pytest.mark.ray
@pytest.mark.parametrize(
    ("during", "send", "number", "status"),
    [
        ("fit(pause)", os.killpg, signal.SIGINT, 130),
        ("start-up", os.kill, signal.SIGINT, 130),
        ("ray.get(ray.remote(pause).remote())", os.kill, signal.SIGTERM, 143),
    ],
    ids=["ctrl-c-in-fit", "ctrl-c-in-start-up", "sigterm"],
)
def test_a_signal_ends_everything(
    start: Start, during: str, send: Callable[[int, int], None], number: int, status: int
) -> None:
    driver = start(f"""
try:
    with connect(None, cpus=1, gpus=0):
        {"pause()" if during == "start-up" else during}
except KeyboardInterrupt:
    sys.exit(130)
""")
    if during == "start-up":
        # A process has its name a moment before its environment.
        driver.wait_until(lambda: any(p.name() == "gcs_server" and p.environ() for p in driver.processes()))
    else:
        driver.wait_for_pause()
    folder = driver.ray_folder()
    send(driver.process.pid, number)
    assert (driver.process.wait(60), driver.output) == (status, "")
    assert driver.processes() == []
    assert not folder.exists()


@pytest.mark.ray
def test_what_a_killed_command_leaves_is_removed_by_the_next(start: Start) -> None:
    driver = start("with connect(None, cpus=1, gpus=0): pause()")
    driver.wait_for_pause()
    folder = driver.ray_folder()
    scratch.sweep(Path("/tmp"))
    assert list(folder.glob("session_*"))
    driver.process.kill()
    until(lambda: not driver.processes())
    scratch.sweep(Path("/tmp"))
    assert not folder.parent.exists()


@pytest.mark.ray
def test_joins_a_cluster_and_leaves_it_running(start: Start) -> None:
    head = start("""
with connect(None, cpus=1, gpus=0):
    (here / "address").write_text(json.dumps(ray.get_runtime_context().gcs_address))
    pause()
    assert ray.get(ray.remote(lambda: 1).remote()) == 1
""")
    head.wait_for_pause()
    cluster = {
        "RAY_ADDRESS": json.loads((head.folder / "address").read_text()),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    script = """
with connect(None, cpus=1, gpus=0):
    assert "GLOO_SOCKET_IFNAME" not in os.environ
    assert ray.get_runtime_context().gcs_address == os.environ["RAY_ADDRESS"]
assert not ray.is_initialized()
"""
    stranger = start(script, **cluster, RAY_AUTH_TOKEN="wrong")
    guest = start(script, **cluster, RAY_AUTH_TOKEN=head.process_variable("RAY_AUTH_TOKEN"))
    assert stranger.finish() == 1
    assert "SeqrecError: The Ray cluster at" in stranger.output
    assert guest.finish() == 0, guest.output
    assert head.finish() == 0, head.output


@pytest.mark.ray
def test_a_bad_address_is_refused_at_once(start: Start) -> None:
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{closed.getsockname()[1]}"
        driver = start(f"""
ray.init = lambda **_: sys.exit("left to Ray, which retries for minutes")
for address in ["{dead}", "http://{dead}", "127.0.0.1"]:
    try:
        with connect(address, cpus=1, gpus=0):
            sys.exit("connected")
    except SeqrecError as error:
        assert address in str(error)
""")
        assert (driver.finish(), driver.output) == (0, "")
