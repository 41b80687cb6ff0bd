"""The interface of objectives, and the results of a step that they share."""

import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import nn

from seqrec.data.histories import Histories, offsets_of
from seqrec.data.windows import Windows
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.objectives.negatives import Sample, Sampler
from seqrec.objectives.softmax import Rivals, softmax_loss


@dataclass(frozen=True)
class Term:
    """One named quantity of a step. Its mean is the sum of all workers' totals, divided by `count`."""

    total: torch.Tensor
    """The sum over this worker's samples."""
    count: int
    """The number of samples in the global batch."""
    weight: float = 1.0
    """Its factor in the loss: 0 for a figure that is only watched."""


@dataclass
class Step:
    """A global batch as one worker sees it: all of its ids, and the states of that worker's share.

    Knowing all the ids, a worker has global counts and in-batch negatives without asking the others.
    """

    model: Model
    batch: Windows
    rank: int
    world: int
    counts: np.ndarray
    """The training events of each item."""
    seed: tuple[int, ...]
    """For random draws that every worker must make alike."""
    dtype: torch.dtype
    sampler: Sampler | None
    epoch: int
    gather: Callable[[torch.Tensor], torch.Tensor]
    """All workers' tensors, joined along the first dimension, without gradients."""

    def __post_init__(self) -> None:
        self.device = self.model.device
        self.targets = int(self.batch.sizes.sum())
        self.share, self.rows = self.batch.share(self.rank, self.world)
        self.next_items = self.share.histories.items[self.share.events]

    @cached_property
    def sample(self) -> Sample | None:
        # A history's own items score high, so leaving them to chance would make the sample noisy.
        return self.sampler.draw(self.seed, self.batch.inputs.histories.items) if self.sampler else None

    @cached_property
    def owners(self) -> np.ndarray:
        """The history of each target of the global batch."""
        return np.repeat(self.batch.owners, self.batch.sizes)

    def random(self, purpose: str) -> np.random.Generator:
        """Draws that are the same on every worker, and after resuming."""
        return np.random.default_rng([*self.seed, zlib.crc32(purpose.encode())])

    def mine(self, rows: np.ndarray) -> slice:
        """Which of these ascending rows of the global batch's targets are this worker's."""
        return slice(*np.searchsorted(rows, [self.rows.start, self.rows.stop]).tolist())

    @cached_property
    def windows(self) -> slice:
        """Which windows of the global batch are this worker's."""
        return self.mine(offsets_of(self.batch.sizes)[:-1])

    def some_windows(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, slice]:
        """At most `count` windows of the global batch, ascending, and which of them are this worker's."""
        windows = np.sort(rng.permutation(len(self.batch))[:count])
        return windows, self.mine(offsets_of(self.batch.sizes)[windows])

    def joined(self, own: torch.Tensor, mine: slice) -> torch.Tensor:
        """All workers' rows in fp32, of which this worker's, `mine`, keep their gradient."""
        rows = self.gather(own.detach().float())
        return torch.cat([rows[: mine.start], own.float(), rows[mine.stop :]])

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return upload(array, self.device)

    @cached_property
    def states(self) -> torch.Tensor:
        """(N, D): the state before each target of this worker's share."""
        if self.share.histories.baskets is None:
            return self.model.encode(self.share.inputs)
        prefixes, rows = self.share.inputs.distinct()
        return self.model.encode(prefixes).index_select(0, self.tensor(rows))

    @cached_property
    def queries(self) -> torch.Tensor:
        return self.model.queries(self.states)

    @cached_property
    def next_item(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The summed cross-entropy of the next items, and the entropy (N,) of each prediction."""
        return self.catalogue_loss(self.queries, self.next_items)

    def catalogue_loss(
        self, queries: torch.Tensor, items: np.ndarray, weights: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """`softmax_loss` of picking `items` from the whole catalogue, or from this step's sample of it."""
        vectors, log_weights = self._candidates
        places, present = items, np.ones(len(items), bool)
        if self.sample is not None:
            places = np.searchsorted(self.sample.items[:-1], items)
            present = self.sample.items[places] == items
        own_place = self.tensor(places)[None]
        penalty = upload(np.where(present, -np.inf, 0), self.device, np.float32).to(self.dtype)[None]

        def hide(logits: torch.Tensor, rows: slice) -> None:
            logits.scatter_add_(0, own_place[:, rows], penalty[:, rows])

        answers = self.model.vectors(items)
        return softmax_loss(queries, answers, Rivals(vectors, hide, log_weights), weights, self.dtype)

    @cached_property
    def _candidates(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        if self.sample is None:
            return self.model.vectors(slice(None)), None
        vectors = self.model.vectors(self.sample.items)
        return vectors, upload(self.sample.log_weights, self.device, np.float32)


class Objective(nn.Module):
    """A loss that fits any encoder. Its own parameters are trained with the model's and are not exported.

    Every parameter must take part in every step, with no samples too: DDP waits for all gradients.
    """

    def begin_epoch(self, steps: Iterator[Step]) -> None:
        """May look ahead at the epoch's first steps, without dropout or gradients, and fill its buffers."""

    @abstractmethod
    def forward(self, step: Step) -> dict[str, Term]: ...


class PerPool[Result]:
    """An index of all the training histories that a step's batch was dealt from, made when they change.

    Every worker has them: the whole training part up to about a million events, else a uniform sample.
    """

    def __init__(self, make: Callable[[Histories], Result]) -> None:
        self.make = make
        self.made: tuple[Histories, Result] | None = None

    def __call__(self, step: Step) -> Result:
        if self.made is None or self.made[0] is not step.batch.histories:
            self.made = step.batch.histories, self.make(step.batch.histories)
        return self.made[1]
