"""What the workers keep of a stage as it goes, and when: checkpoints and TensorBoard curves."""

import time
from dataclasses import dataclass

import torch
from torch import nn

from seqrec import storage
from seqrec.artifacts.run_folder import CHECKPOINTS, CURVES
from seqrec.errors import SeqrecError
from seqrec.runtime import Runtime
from seqrec.storage import Location, names_in
from seqrec.storage.lease import Lease
from seqrec.storage.locations import copy_file
from seqrec.training.checkpoint import Checkpoints, Position, random_state, set_random_state
from seqrec.training.curves import Curves


@dataclass(frozen=True)
class Archive:
    """Where the journals of a run or a trial go."""

    folder: Location
    lease: Lease
    checkpoint_seconds: float

    def checkpoint_names(self) -> set[str]:
        return names_in(self.folder / CHECKPOINTS)

    def adopt(self, other: Location) -> None:
        """Go on from where another folder's training, of the same config, has come."""
        for name in [] if self.checkpoint_names() else sorted(names_in(other / CHECKPOINTS)):
            with storage.staged(self.folder / CHECKPOINTS / name) as scratch:
                copy_file(other / CHECKPOINTS / name, scratch)


class Journal:
    """Every worker must make each call; the first does the writing."""

    def __init__(self, archive: Archive, stage: str, runtime: Runtime) -> None:
        self.checkpoints = Checkpoints(archive.folder / CHECKPOINTS, stage, archive.lease.check)
        self.curves = Curves(archive.folder / CURVES / stage)
        self.runtime, self.interval, self.saved_at = runtime, archive.checkpoint_seconds, time.monotonic()
        self.random: torch.Tensor | None = None

    def restore(self, state: nn.Module) -> Position:
        runtime = self.runtime
        position, self.random = self.checkpoints.restore(state, runtime.report)
        found = runtime.gather(torch.tensor([[position.steps, len(position.epochs)]], device=runtime.device))
        if len(found.unique(dim=0)) > 1:
            raise SeqrecError(
                f"the workers see different files in {self.checkpoints.folder}; repeat the command"
            )
        if position.current:
            runtime.report(f"Resuming in epoch {len(position.epochs) + 1}, at step {position.steps:,}")
        elif position.epochs:
            runtime.report(f"Resuming after epoch {len(position.epochs)}")
        self._draw(position)
        return position

    def restore_random_state(self) -> None:
        """Within an epoch. A worker that the checkpoint did not have keeps the epoch's seed."""
        if self.random is not None and self.runtime.rank < len(self.random):
            set_random_state(self.random[self.runtime.rank], self.runtime.device)

    def save_if_due(self, state: nn.Module, position: Position) -> None:
        if self.runtime.agrees(time.monotonic() - self.saved_at >= self.interval):
            self.save(state, position)

    def save(self, state: nn.Module, position: Position, news: str | None = None) -> None:
        """`news` is reported once it is safe."""
        runtime = self.runtime
        random = runtime.gather(random_state(runtime.device)[None].to(runtime.device))
        if runtime.rank == 0:
            self.checkpoints.save(state, position, random)
        if position.current is None:
            self._draw(position)
        if news:
            runtime.report(news)
        self.saved_at = time.monotonic()
        runtime.after_checkpoint()

    def _draw(self, position: Position) -> None:
        if self.runtime.rank == 0 and position.epochs:
            self.curves.write(position.epochs)
