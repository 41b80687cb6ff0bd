"""Training's state after an epoch, in one safetensors file that is replaced atomically."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import nn

from seqrec.errors import SeqrecError
from seqrec.tensors import save_tensors


@dataclass
class Position:
    """How far training has come. Data order and random numbers follow from the seed and this."""

    steps: int = 0
    epochs: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0


def save_checkpoint(path: Path, state: nn.Module, position: Position) -> None:
    save_tensors(state.state_dict(), path, {"position": json.dumps(asdict(position))})


def restore_checkpoint(path: Path, state: nn.Module) -> Position:
    try:
        with safe_open(path, "pt") as stored:
            for name, tensor in state.state_dict().items():
                tensor.copy_(stored.get_tensor(name))
            return Position(**json.loads(stored.metadata()["position"]))
    except SafetensorError as error:
        raise SeqrecError(f"{path} is damaged ({error}); delete it to train from the start") from None
