"""Parts of a model whose size only the training events tell."""

from typing import Any

import numpy as np
import torch
from torch import nn

from seqrec.data.histories import UNKNOWN
from seqrec.models.base import Table


class Stored(nn.Module):
    """An array that is saved with the weights, may have any length, and stays on the host."""

    def __init__(self, array: np.ndarray) -> None:
        super().__init__()
        self.array = array

    def get_extra_state(self) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(self.array))

    def set_extra_state(self, state: torch.Tensor) -> None:
        self.array = state.cpu().numpy().copy()


class KeyedTable(Table):
    """A vector, at first zero, for each of some integer keys. A spare last row keeps it from being empty."""

    def __init__(self, keys: np.ndarray, width: int) -> None:
        """`keys` are distinct and ascending."""
        super().__init__(torch.zeros(len(keys) + 1, width), sparse=True)
        self.keys = Stored(np.append(keys, np.iinfo(np.int64).max))
        self.register_load_state_dict_pre_hook(KeyedTable._resize)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key, or `UNKNOWN`."""
        rows = np.searchsorted(self.keys.array, keys)
        return np.where(self.keys.array[rows] == keys, rows, UNKNOWN)

    def _resize(self, state: dict[str, torch.Tensor], prefix: str, *_: Any) -> None:
        if (rows := len(state.get(f"{prefix}weight", self.weight))) != len(self):
            self.weight.data = self.weight.new_empty(rows, self.weight.shape[1])
