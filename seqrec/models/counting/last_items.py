"""The base of the yardsticks that score a few items, given the last of a history."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN
from seqrec.devices import upload
from seqrec.models.base import RECENT_WINDOWS, Counting, PairModel, Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Entries = tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]
"""Scores, and the row and item of each. Those of one cell add up."""

DIGIT = 1 << 16
"""A state holds each item's index as two digits, as one float would round a large one."""


class LastItems(PairModel, Counting):
    """A trace of popularity orders the items that it has nothing for."""

    def __init__(self, recent: int, facts: Facts, backoff: float) -> None:
        """Every item's score includes `backoff` times its number of users over the highest."""
        super().__init__()
        self.recent, self.window = recent, RECENT_WINDOWS * recent
        popularity = torch.tensor(backoff * facts.audience / facts.audience.max())
        self.items = Table(popularity.float()[:, None], trainable=False)

    @abstractmethod
    def follow(self, rows: np.ndarray, ages: np.ndarray, items: np.ndarray) -> Entries:
        """Scores from each row's last items. The latest comes first, and has the age 0."""

    def encode(self, batch: Batch) -> torch.Tensor:
        return upload(
            np.hstack(np.divmod(batch.recent(self.recent)[:, ::-1], DIGIT)), self.device, np.float32
        )

    def score(self, states: torch.Tensor, items: slice, out: torch.Tensor) -> None:
        found = self.bonuses(states)[:, items].tocoo()
        cells = upload(found.col, out.device), upload(found.row, out.device)
        out.copy_(self.items(items)).index_put_(cells, upload(found.data, out.device, np.float32), True)

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        found = self.bonuses(states)[np.arange(len(states))[:, None], items].toarray() * (items != UNKNOWN)
        return self.items(items)[..., 0] + upload(found, self.device, np.float32)

    def bonuses(self, states: torch.Tensor) -> "csr_array":
        from scipy.sparse import csr_array

        high, low = np.hsplit(states.cpu().numpy().astype(np.int64), 2)
        last = high * DIGIT + low
        rows, ages = present = np.nonzero(last != UNKNOWN)
        return csr_array(self.follow(rows, ages, last[present]), (len(states), len(self.items)))
