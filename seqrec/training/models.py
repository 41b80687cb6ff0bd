"""What goes into a model before training, and what is saved with it afterwards."""

from dataclasses import replace

import numpy as np

from seqrec.artifacts.bundle import Bundle, Description
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.data.facts import Facts
from seqrec.data.item_attributes import attribute_arrays
from seqrec.data.item_text import text_vectors
from seqrec.data.shards import read_columns, read_training
from seqrec.ingest.readers.table_reader import as_integers
from seqrec.models.base import Training
from seqrec.models.counting.audience import audience
from seqrec.models.counting.recent_popular import RecentPopular
from seqrec.ranking.catalogue import Catalogue
from seqrec.ranking.ranker import POPULARITY, Ranker, Seen
from seqrec.training.new_items import with_new_items


def facts_of(config: Config, dataset: Dataset, held_out_too: bool = False) -> Facts:
    facts, training = dataset.facts(config.task == "rating", held_out_too), training_of(dataset, held_out_too)
    facts = replace(facts, item_users=audience(training, len(facts.counts)))
    features = attribute_arrays(dataset, len(facts.counts)) if "attributes" in config.needs else {}
    if config.model.text is not None:
        features["text"] = text_vectors(dataset, config.model.text, len(facts.counts))
    features[POPULARITY] = facts.audience.astype(np.float32)
    if "time" in dataset.manifest.columns:
        recent = RecentPopular(None, facts)
        recent.prime(training)
        features[POPULARITY] = recent.items.weight[:, 0].numpy()
    return replace(facts, features=features)


def training_of(dataset: Dataset, held_out_too: bool = False) -> Training:
    return lambda: (read_training([shard], held_out_too) for shard in dataset.shards)


def bundle_of(
    config: Config, dataset: Dataset, ranker: Ranker, seen: Seen, new_items: bool = False
) -> Bundle:
    """With `new_items`, a model that reads text also offers the items that have text and no event."""
    description = Description(
        model=config.model,
        scale=ranker.model.scale,
        columns=dataset.manifest.columns,
        seen=seen,
        filters=dataset.manifest.filters,
        event_types=dataset.manifest.event_types,
        integer_ids=_integer_ids(dataset),
    )
    user_ids = [] if ranker.model.users is None else dataset.user_ids().to_pylist()
    unserved = () if "attributes" in config.model.needs else ("attributes", "fields")  # an objective's
    features = {name: array for name, array in ranker.features.items() if name not in unserved}
    ranker, rows = replace(ranker, features=features), np.arange(len(ranker.counts))
    if new_items:
        ranker, rows = with_new_items(config, dataset, ranker)
    return Bundle(description, ranker, Catalogue.of(dataset, rows), user_ids)


def _integer_ids(dataset: Dataset) -> list[str]:
    parts = {
        "user": (read_columns([shard], ["user_id"])["user_id"] for shard in dataset.shards),
        "item": [dataset.item_column("item_id", untouched=True)],
    }
    roles = (role for role in parts if role not in dataset.manifest.text_ids)
    return [role for role in roles if all(as_integers(ids) is not None for ids in parts[role])]
