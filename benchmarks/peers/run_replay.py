"""RePlay's SasRec (`replay.nn`), through its ParquetModule, transforms and LightningModule.

Settings: its Adam, a bare Lightning trainer, and the latest window of each user. Two of RePlay's own parts
keep it from working on padding. They leave the loss and its gradients as they are, and on short histories
they make it several times faster:

- Its CE loss scores the catalogue at every position, padding included. GroupedCESampled scores real targets
  only, and with every item as a negative it is the full softmax.
- LengthBucketedQueryEncoder crops the padding from users of like length, in eight buckets a batch.

--stock leaves both out, which is the model that `SasRec.from_params` returns. A batch holds 256 users for
`epoch`, the fastest on a CPU, and 128 for `race`, where more updates count too; 32 if --max-len is above 50.
"""

import argparse
from pathlib import Path

import common
import lightning
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from replay.data import FeatureHint, FeatureType
from replay.data.nn import ParquetDataset, ParquetModule, TensorFeatureInfo, TensorSchema
from replay.nn.lightning import LightningModule
from replay.nn.lightning.optimizer import OptimizerFactory
from replay.nn.loss import GroupedCESampled
from replay.nn.sequential import LengthBucketedQueryEncoder, SasRec
from replay.nn.transform import EqualityMaskTransform
from replay.nn.transform.template import make_default_sasrec_transforms


class WholeCatalogue(torch.nn.Module):
    """A transform that names every item as a negative, which makes a sampled softmax the full one."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.register_buffer("pool", torch.arange(items)[None])

    def forward(self, batch: dict) -> dict:
        return batch | {"negative_labels": self.pool}


def write_histories(events: pd.DataFrame, path: Path) -> str:
    """Write one row for each user, with the items as a list in event order."""
    events = events.sort_values("user", kind="stable")
    users, starts = np.unique(events["user"], return_index=True)
    items = pa.LargeListArray.from_arrays(np.append(starts, len(events)), events["item"].to_numpy())
    pq.write_table(pa.table({"user": users, "item": items}), path)
    return str(path.resolve())


def build(args: argparse.Namespace, items: int) -> tuple[SasRec, list[torch.nn.Module]]:
    """The model, and the transforms of its training batches."""
    feature = TensorFeatureInfo(
        "item",
        is_seq=True,
        feature_type=FeatureType.CATEGORICAL,
        feature_hint=FeatureHint.ITEM_ID,
        embedding_dim=common.WIDTH,
        cardinality=items,
        padding_value=items,
    )
    schema = TensorSchema([feature])
    model = SasRec.from_params(
        schema,
        embedding_dim=common.WIDTH,
        hidden_dim=common.INNER_WIDTH,
        num_blocks=common.BLOCKS,
        num_heads=common.HEADS,
        max_sequence_length=args.max_len,
        dropout=args.dropout,
    )
    shift, rename, *rest = make_default_sasrec_transforms(schema)["train"]
    # Left alone, RePlay also predicts each user's first item from padding, which the others do not.
    real_inputs = EqualityMaskTransform("padding_mask", True, mask_name="target_padding_mask")
    transforms = [shift, rename, real_inputs, *rest]
    if args.stock:
        return model, transforms
    body = model.body
    # Under autocast the encoder returns bf16, which the bucketing cannot write into its fp32 result.
    body.encoder.register_forward_hook(lambda _module, _inputs, output: output.float())
    body.encoder = LengthBucketedQueryEncoder(body.encoder, max(1, args.batch_size // 8), sequence_shift=0)
    loss = GroupedCESampled(args.batch_size, cardinality=items)
    return SasRec(body, loss), [*transforms, WholeCatalogue(items)]


def main(args: argparse.Namespace) -> common.Report:
    events = common.read_log(args.log)
    items = int(events["item"].max()) + 1
    model, transforms = build(args, items)

    @torch.no_grad()
    def recommend(history: pd.DataFrame) -> pd.DataFrame:
        model.eval()
        columns = {"user": {}, "item": {"shape": args.max_len, "padding": items}}
        path = write_histories(history, Path("histories.parquet"))
        users, best = [], []
        for batch in ParquetDataset(path, columns, 2**20, 256, device=torch.device(args.device)):
            users.append(batch["user"])
            best.append(model({"item": batch["item"]}, batch["item_mask"])["logits"].topk(common.TOP).indices)
        user, item = torch.cat(users).cpu().numpy(), torch.cat(best).cpu().numpy()
        rank = np.tile(np.arange(1, common.TOP + 1), len(user))
        return pd.DataFrame({"user": user.repeat(common.TOP), "item": item.ravel(), "rank": rank})

    train = common.training_events(events)
    data = ParquetModule(
        args.batch_size,
        metadata={"train": {"item": {"shape": args.max_len + 1, "padding": items}}},
        transforms={"train": transforms},
        config={"train": {"generator": torch.default_generator, "device": torch.device(args.device)}},
        train_path=write_histories(train[train.duplicated("user", keep=False)], Path("train.parquet")),
    )
    clock = common.training_clock(args, events, recommend)
    module = LightningModule(model, OptimizerFactory(learning_rate=args.lr))
    common.lightning_trainer(lightning.pytorch, args, clock).fit(module, datamodule=data)
    return clock.report()


if __name__ == "__main__":
    parser = common.argument_parser(__doc__, ["epoch", "race"], batch_size=None)
    parser.add_argument("--stock", action="store_true", help="the plain CE loss and no length buckets")
    arguments = parser.parse_args()
    if arguments.batch_size is None:
        arguments.batch_size = 32 if arguments.max_len > 50 else {"epoch": 256, "race": 128}[arguments.mode]
    common.drive("replay-rec", arguments, main)
