"""RecTools' SASRecModel, through its Dataset, `fit` and `recommend`.

Settings: the softmax loss (its only one over the whole catalogue), its Adam, id embeddings alone, a bare
Lightning trainer, and no loader workers, which would compete with the model for cores. Batches hold its
default of 128 users: on a CPU its speed is the same from 8 up. Its SASRec block fixes the inner width at the
model's width, so it does less work than the others. It trains the latest window of each user, and knows only
the items in those windows. `recommend` times top-10 for every user, in fp32, from a ready Dataset.
"""

import argparse
import timeit

import common
import pandas as pd
import pytorch_lightning
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet

COLUMNS = {"user": Columns.User, "item": Columns.Item, "time": Columns.Datetime}


def dataset_of(events: pd.DataFrame) -> Dataset:
    return Dataset.construct(events[list(COLUMNS)].rename(columns=COLUMNS).assign(**{Columns.Weight: 1.0}))


def top_items(model: SASRecModel, dataset: Dataset) -> pd.DataFrame:
    users = dataset.user_id_map.external_ids
    return model.recommend(users, dataset, common.TOP, filter_viewed=False, on_unsupported_targets="ignore")


def main(args: argparse.Namespace) -> common.Report:
    def recommend(history: pd.DataFrame) -> pd.DataFrame:
        model.is_fitted = True  # `fit` says so only when it returns.
        return top_items(model, dataset_of(history)).rename(columns={v: k for k, v in COLUMNS.items()})

    events = common.read_log(args.log)
    clock = common.Clock(0) if args.mode == "recommend" else common.training_clock(args, events, recommend)
    model = SASRecModel(
        n_factors=common.WIDTH,
        n_blocks=common.BLOCKS,
        n_heads=common.HEADS,
        session_max_len=args.max_len,
        dropout_rate=args.dropout,
        loss="softmax",
        lr=args.lr,
        batch_size=args.batch_size,
        item_net_block_types=(IdEmbeddingsItemNet,),
        recommend_torch_device=args.device,
        get_trainer_func=lambda: common.lightning_trainer(pytorch_lightning, args, clock),
    )
    model.fit(dataset_of(common.training_events(events)))
    if args.mode != "recommend":
        return clock.report()
    dataset = dataset_of(events)
    seconds = min(timeit.repeat(lambda: top_items(model, dataset), repeat=3, number=1))
    return {"seconds": seconds, "users": dataset.user_id_map.size}


if __name__ == "__main__":
    parser = common.argument_parser(__doc__, ["epoch", "race", "recommend"], batch_size=128)
    common.drive("rectools", parser.parse_args(), main)
