"""The settings that a recipe leaves to the dataset, by naming them under `adapt`."""

import logging
import math
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from seqrec.config import FULL_SOFTMAX_ITEMS, Config
from seqrec.data.dataset import Dataset
from seqrec.data.shards import read_training
from seqrec.errors import SeqrecError
from seqrec.objectives.soft_labels import persistence
from seqrec.settings import flat
from seqrec.storage import Location
from seqrec.training import choosing

STEPS_PER_EPOCH = 48
PATIENT_STEPS, MOST_PATIENCE = 220, 20
"""On a small log a few epochs are too few steps to tell a plateau from the end."""
DIMS = (500, 64), (5_000, 128), (FULL_SOFTMAX_ITEMS, 256), (500_000, 128)
"""The width for up to so many items. A very large catalogue is narrower again, for memory's sake."""
SAMPLED_ITEMS = 4096
LABEL_DECAY = "objectives.soft_labels.decay"
DECAYS = 0.3, 0.7

logger = logging.getLogger("seqrec")


def adapted(config: Config, dataset: Dataset) -> Config:
    """The config with nothing left open. The dataset's test part has no say in it."""
    config = choosing.chosen(config, dataset)
    if not config.adapt:
        return config
    has = flat(config.model_dump())
    chosen = {key: value for key, value in _choices(config, dataset).items() if key in has}
    if unknown := set(config.adapt) - chosen.keys():
        raise SeqrecError(f"{unknown.pop()} cannot be left to the data; `adapt` takes {', '.join(chosen)}")
    return config.settled({key: chosen[key] for key in config.adapt})


def _choices(config: Config, dataset: Dataset) -> dict[str, Any]:
    manifest, items, train = dataset.manifest, dataset.trained_items, config.train
    targets, by_time = max(dataset.targets(first_target=1), 1), manifest.split.name == "time"
    batch = train.batch_targets
    if "train.batch_targets" in config.adapt:
        batch = _power_of_two(targets / STEPS_PER_EPOCH, 256, 4096)
    steps = max(targets / batch, STEPS_PER_EPOCH / 2)
    density = math.log(targets / max(items, 1))
    text = _text(dataset) if "model.text" in config.adapt else config.model.text
    lasting = _persistence(dataset.shards[0], dataset.hash) if LABEL_DECAY in config.adapt else 0
    return {
        LABEL_DECAY: round(float(np.clip(lasting, *DECAYS)), 1),
        "model.text": text,
        "model.dim": next((dim for most, dim in DIMS if items <= most), 64),
        "model.clock": "time" if by_time else "position",
        "model.trend": 1.0 if by_time else 0.5,
        "model.max_len": 50 if targets < 50 * manifest.users else 100,
        "model.dropout": round(float(np.interp(density, np.log([30, 300]), [0.45, 0.2])), 2),
        "train.batch_targets": batch,
        "train.patience": max(train.patience, min(math.ceil(PATIENT_STEPS * batch / targets), MOST_PATIENCE)),
        "train.table_rate": min(train.table_rate, 1.5) if text else train.table_rate,
        "train.weight_decay": float(f"{1 / (train.learning_rate * steps * train.memory):.2g}"),
        "train.epsilon": float(f"{0.2 / batch:.1g}"),
        "train.softmax": "sampled" if items > SAMPLED_ITEMS else "full",
        "train.updates": "sparse" if items > FULL_SOFTMAX_ITEMS else "dense",
    }


@lru_cache(8)
def _persistence(shard: Location, dataset_hash: str) -> float:
    """Users are stored in hash order, so one shard is a fair sample. A sweep asks once for each point."""
    return persistence(read_training([shard]))


def _power_of_two(value: float, least: int, most: int) -> int:
    return 2 ** round(math.log2(min(max(value, least), most)))


def _text(dataset: Dataset) -> str | None:
    columns = set(dataset.item_columns)
    if "vector" in columns:
        return "auto"
    if not columns & {"title", "text"}:
        return None
    if find_spec("sentence_transformers") is None:
        _mention_the_extra()
        return None
    return "auto"


@cache
def _mention_the_extra() -> None:
    logger.warning("The model can learn from the items' text too, after pip install 'seqrec[text]'")
