"""How Train's workers find each other to form torch's process group."""

import os
import uuid
from datetime import timedelta
from typing import Any

import torch
from ray import train
from ray.train.torch import TorchConfig

from seqrec.distributed.cluster import PRIVATE_FOLDER_VARIABLE


class ProcessGroupConfig(TorchConfig):
    """Workers meet through a file on a private Ray or in SEQREC_RENDEZVOUS_FOLDER, and otherwise over TCP.

    Torch's TCP store listens on every interface, whatever address it is given, and has no authentication.
    """

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, config: ProcessGroupConfig) -> None:
        # A node's GPUs may be declared to Ray without being there, as on a simulated cluster.
        if config.backend == "nccl" and not all(worker_group.execute(torch.cuda.is_available)):
            config = ProcessGroupConfig(backend="gloo")
        if folder := os.environ.get(PRIVATE_FOLDER_VARIABLE) or os.environ.get("SEQREC_RENDEZVOUS_FOLDER"):
            # A restarted group must not read the file of the one before.
            worker_group.execute(_join, config, f"file://{folder}/rendezvous-{uuid.uuid4().hex}")
        else:
            super().on_start(worker_group, config)


def _join(config: ProcessGroupConfig, url: str) -> None:
    context, timeout = train.get_context(), timedelta(seconds=config.timeout_s)
    torch.distributed.init_process_group(
        config.backend, url, timeout, world_size=context.get_world_size(), rank=context.get_world_rank()
    )
