"""Start and stop an autoscaling Ray cluster on this machine, with simulated GPU nodes.

It listens on loopback only and needs a token. One process, the keeper, starts the head and stays as the
ancestor of every process of the cluster, so that `down` ends those and no others.
"""

import argparse
import itertools
import json
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

HOST = "127.0.0.1"
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
START_SECONDS = 180

ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": LOOPBACK,
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",  # The one that `ray up` and KubeRay start.
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "DASHBOARD_METRIC_PORT": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}
# All nodes share this machine's cores.
SYSTEM_CONFIG = {
    "enable_metrics_collection": False,
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "worker_niceness": 0,
}
# Ray's wheel lacks the defaults of the type `fake_multinode`, and looks for none under `external`.
PROVIDER = {
    "type": "external",
    "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
    "launch_multiple": True,
    "use_node_id_as_ip": True,
    "disable_node_updaters": True,
    "disable_launch_config_check": True,
}
NOTHING_TO_INSTALL = {
    "file_mounts": {},
    "cluster_synced_files": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
}


def up(config: Path, state: Path, port: int) -> None:
    if keeper(state):
        sys.exit(f"The cluster of {state} is up already. Stop it first: make cluster-down")
    check(config)
    down(state)  # What a killed cluster left.
    try:
        port = free_port(port)
    except OSError as error:
        sys.exit(f"Port {port} cannot be used ({error.strerror}). Name another: make cluster-up PORT=8266")
    state.mkdir(parents=True, exist_ok=True)
    # Not in `state`: Ray's sockets need a short path, and a job's upload must not find the token.
    folder = Path(tempfile.mkdtemp(prefix="seqrec-", dir="/tmp"))
    (folder / "token").write_text(secrets.token_hex(32))
    for_clients = {
        "RAY_API_SERVER_ADDRESS": f"http://{HOST}:{port}",
        "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes loopback a process's address, on Linux too.
        "SEQREC_STORAGE": os.environ.get("SEQREC_STORAGE", str(state / "storage")),
    }
    overriding = ("RAY_ADDRESS", "RAY_AUTH_TOKEN")
    environment = {name: value for name, value in os.environ.items() if name not in overriding}
    environment |= ENVIRONMENT | for_clients | {"SEQREC_RENDEZVOUS_FOLDER": str(folder)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"  # jobs' `python`

    with (state / "keeper.log").open("w") as log:
        process = psutil.Popen(
            [sys.executable, __file__, "keep", f"--config={config}", f"--state={folder}", f"--port={port}"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (state / "keeper.json").write_text(json.dumps({"pid": process.pid, "folder": str(folder)}))
    try:
        deadline = time.monotonic() + START_SECONDS
        while not (folder / "started").exists():
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The cluster did not start. See {state / 'keeper.log'}")
            time.sleep(0.1)
    except BaseException:
        down(state)
        raise

    exports = [f"export {name}={shlex.quote(value)}\n" for name, value in for_clients.items()]
    (state / "env").write_text("".join([f"unset {' '.join(overriding)}\n", *exports]))
    print(
        f"The cluster is up, with its dashboard at http://{HOST}:{port} and its logs in {folder}.\n"
        f"    . {shlex.quote(str(state / 'env'))}    # then `ray job submit` reaches it\n"
        f"    ray status --address {(folder / 'ray_current_cluster').read_text()}"
    )


def check(config: Path) -> None:
    if subprocess.run([sys.executable, "-m", "seqrec", "cluster", "check", config], check=False).returncode:
        sys.exit(2)


def free_port(port: int = 0) -> int:
    with socket.create_server((HOST, port)) as server:
        return server.getsockname()[1]


def keep(config: Path, folder: Path, port: int) -> None:
    """Start the head, then be its autoscaler, which starts the other nodes."""
    from ray._private import services
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray._private.utils import write_ray_address
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FAKE_HEAD_NODE_TYPE
    from ray.autoscaler.v2.instance_manager.config import FileConfigReader
    from ray.autoscaler.v2.monitor import AutoscalerMonitor

    from seqrec.distributed.cluster import environment
    from seqrec.distributed.internals import replaced

    cluster, gcs_port = yaml.safe_load(config.read_bytes()), free_port()
    head = cluster["available_node_types"].pop(cluster["head_node_type"])
    cluster["available_node_types"][FAKE_HEAD_NODE_TYPE] = head  # The provider knows no other name.
    cluster["head_node_type"] = FAKE_HEAD_NODE_TYPE
    cluster["provider"] = PROVIDER | {"gcs_address": f"{HOST}:{gcs_port}"}
    bootstrap = folder / "ray_bootstrap_config.yaml"
    bootstrap.write_text(yaml.safe_dump(cluster | NOTHING_TO_INSTALL))

    resources = dict(head["resources"])
    parameters = RayParams(
        node_ip_address=HOST,
        gcs_server_port=gcs_port,
        num_cpus=resources.pop("CPU", 0),
        num_gpus=resources.pop("GPU", 0),
        resources=resources,
        include_dashboard=True,
        dashboard_host=HOST,
        dashboard_port=port,
        dashboard_agent_listen_port=0,
        min_worker_port=0,
        max_worker_port=0,
        no_monitor=True,
        temp_dir=str(folder),
        env_vars={
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "RAY_NODE_TYPE_NAME": FAKE_HEAD_NODE_TYPE,
        },
        _system_config=SYSTEM_CONFIG,
    )
    # The dashboard probes cloud metadata addresses unless its home holds the bootstrap file. Jobs keep the
    # user's home. It also posts a usage report, even with those off, unless `ray.init` started the cluster.
    dashboard = environment(HOME=str(folder))(services.start_api_server)
    with replaced({"ray._private.services.start_api_server": dashboard}):
        node = Node(parameters, head=True, ray_init_cluster=True)
    # Without this file, the job server would hand a job to any Ray that runs on this machine.
    write_ray_address(node.address, str(folder))
    autoscaler = AutoscalerMonitor(node.address, FileConfigReader(str(bootstrap)), node.get_logs_dir_path())
    (folder / "started").touch()
    own = (str(folder / f"node{number}") for number in itertools.count(1))
    for_nodes = {
        # In the head's folder, a new node would replace the working directory of a running job.
        "ray._private.parameter.RayParams": lambda **given: RayParams(**given, temp_dir=next(own)),
        # Gives them the light agent of a minimal install. Jobs start on the head.
        "ray._private.utils.get_dashboard_dependency_error": ImportError,
    }
    with replaced(for_nodes):
        autoscaler.run()


def record(state: Path) -> dict:
    return json.loads((state / "keeper.json").read_text())


def keeper(state: Path) -> psutil.Process | None:
    """The running keeper. A process that has since been given its id is not mistaken for it."""
    with suppress(FileNotFoundError, psutil.Error):
        process = psutil.Process(record(state)["pid"])
        if f"--state={record(state)['folder']}" in process.cmdline():
            return process
    return None


def down(state: Path) -> None:
    if process := keeper(state):
        kill_tree(process)
    with suppress(FileNotFoundError):
        shutil.rmtree(record(state)["folder"], ignore_errors=True)
    for name in ("keeper.json", "env"):
        (state / name).unlink(missing_ok=True)


def kill_tree(root: psutil.Process) -> None:
    # Each is suspended first, so that none starts a process after the last count.
    doomed: set[psutil.Process] = set()
    while found := {root, *root.children(recursive=True)} - doomed:
        doomed |= found
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            # In a container without an init, nobody reaps an orphan.
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down", "keep"], metavar="up|down")
    parser.add_argument("--config", type=Path, default="cluster/local.yaml", help="the node types")
    parser.add_argument(
        "--state", type=Path, default="runs/cluster", help="the folder that names this cluster"
    )
    parser.add_argument("--port", type=int, default=8265, help="the dashboard's; 0 takes a free one")
    options = parser.parse_args()
    if options.action == "up":
        up(options.config, options.state.resolve(), options.port)
    elif options.action == "keep":
        keep(options.config, options.state, options.port)
    else:
        was_up = keeper(options.state)
        down(options.state)
        print("The cluster is down." if was_up else "No cluster was up.")


if __name__ == "__main__":
    main()
