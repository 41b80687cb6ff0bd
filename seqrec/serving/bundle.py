"""A trained model with its item ids: safetensors and JSON, so loading it runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from seqrec import storage
from seqrec.data.histories import UNKNOWN
from seqrec.errors import SeqrecError
from seqrec.models import ModelConfig
from seqrec.serving.ranker import Ranker, Seen
from seqrec.settings import Settings

COUNTS = "item_counts"


class Description(Settings):
    model: ModelConfig
    seen: Seen
    """Whether lists offer the items already in a history, unless the caller says."""


@dataclass(frozen=True)
class Bundle:
    description: Description
    ranker: Ranker
    item_ids: pa.ChunkedArray

    def indices(self, item_ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """The model's index of each id, or `UNKNOWN`."""
        return pc.index_in(item_ids, self.item_ids).fill_null(UNKNOWN).to_numpy()

    def save(self, folder: Path) -> None:
        with storage.staged(folder) as scratch:
            scratch.mkdir()
            save_file(
                {**self.ranker.model.state_dict(), COUNTS: self.ranker.counts},
                scratch / "weights.safetensors",
            )
            (scratch / "items.json").write_text(json.dumps(self.item_ids.to_pylist()), encoding="utf-8")
            storage.write_manifest(scratch, "model", {"description": self.description.model_dump()})
            storage.remove(folder)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        manifest = storage.read_manifest(folder, "model")
        try:
            description = Description.parse(manifest["description"])
            item_ids = pa.chunked_array([pa.array(storage.read_json(folder / "items.json"), pa.string())])
            weights = load_file(folder / "weights.safetensors")
            counts = weights.pop(COUNTS)
            if len(counts) != len(item_ids):
                raise ValueError(f"it has {len(item_ids)} ids for {len(counts)} items")
            with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to use up
                model = description.model.build(counts)
            model.load_state_dict(weights)
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise SeqrecError(
                f"the model in {folder} is damaged ({error}); restore it or train again"
            ) from None
        return cls(description, Ranker(model.to(device), counts), item_ids)
