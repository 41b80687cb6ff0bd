"""What the peers' drivers share: the arguments, the split, the clocks and the metrics."""

import argparse
import json
import os
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch

WIDTH, INNER_WIDTH, BLOCKS, HEADS = 64, 256, 2, 2
TOP = 10
WARM_UP_STEPS = 3
# `environments.run` notes when it starts the process. Without it, most of the imports' time goes uncounted.
STARTED = float(os.environ.get("PEER_STARTED", time.time()))

Report = dict[str, Any]
# Takes histories (user, item, time) and returns each user's TOP items as rows of (user, item, rank from 1).
Recommend = Callable[[pd.DataFrame], pd.DataFrame]


def argument_parser(
    description: str | None, modes: list[str], batch_size: int | None
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--log", type=Path, required=True, help="`user item` lines in event order")
    parser.add_argument("--seconds", type=float, default=10, help="the budget of `epoch` or `race`")
    parser.add_argument("--max-len", type=int, default=50)
    parser.add_argument("--dropout", type=float, default=0.5)
    parser.add_argument("--batch-size", type=int, default=batch_size, help="rows in a step")
    parser.add_argument("--lr", type=float, default=0.001, help="0.001 is every peer's default")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seed", type=int, default=0)
    return parser


def drive(package: str, args: argparse.Namespace, main: Callable[[argparse.Namespace], Report]) -> None:
    """Run a driver and print its report as one line of JSON."""
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.seed)
    about = {
        "version": version(package),
        "torch": torch.__version__,
        "batch_size": args.batch_size,
        "lr": args.lr,
    }
    print(json.dumps(about | main(args)))


def read_log(path: Path) -> pd.DataFrame:
    """The events as (user, item, time, later): ids from 0, and how many of the user's events come later."""
    raw = pd.read_csv(path, sep=r"\s+", names=["user", "item"])
    events = pd.DataFrame({column: pd.factorize(raw[column])[0] for column in raw})
    return events.assign(time=np.arange(len(events)), later=events.groupby("user").cumcount(ascending=False))


def training_events(events: pd.DataFrame) -> pd.DataFrame:
    return events[events["later"] >= 2]


def window_targets(events: pd.DataFrame, max_len: int) -> int:
    """The targets in an epoch of a trainer that reads one window, the latest, of each user's history."""
    return int((training_events(events).groupby("user").size() - 1).clip(upper=max_len).sum())


def evaluate(events: pd.DataFrame, recommend: Recommend) -> dict[str, float]:
    """Leave-one-out HR and NDCG, over the users who have a history before the held-out event."""
    metrics = {}
    for split, later in (("valid", 1), ("test", 0)):
        history = events[events["later"] > later]
        held_out = events[(events["later"] == later) & events["user"].isin(history["user"])]
        ranks = held_out.merge(recommend(history), on=["user", "item"])["rank"].to_numpy()
        metrics[f"{split}_hr@{TOP}"] = len(ranks) / len(held_out)
        metrics[f"{split}_ndcg@{TOP}"] = float((1 / np.log2(ranks + 1)).sum()) / len(held_out)
    return metrics


def now() -> float:
    """The time, once any GPU has finished its queued work."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.time()


class Clock:
    """Follows a peer's own training loop, and says when it should stop."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.steps = 0
        self.steps_per_epoch = 0

    def step(self, steps_per_epoch: int) -> bool:
        """Count a finished step; true when training should stop."""
        self.steps += 1
        self.steps_per_epoch = steps_per_epoch
        return self.expired()

    def expired(self) -> bool:
        return time.time() - STARTED >= self.seconds

    def end_epoch(self) -> None:
        """Called after each epoch, a last partial one included."""

    def report(self) -> Report:
        return {"steps_per_epoch": self.steps_per_epoch}


class EpochClock(Clock):
    """Times the steps after the warm-up, until the budget is spent or they add up to an epoch."""

    def __init__(self, seconds: float, targets_per_epoch: int) -> None:
        super().__init__(seconds)
        self.targets_per_epoch = targets_per_epoch
        self.began = self.ended = 0.0

    def expired(self) -> bool:
        timed = self.steps - WARM_UP_STEPS
        if timed <= 0:
            self.began = now()
        elif timed == self.steps_per_epoch or time.time() - self.began >= self.seconds:
            self.ended = now()
        return self.ended > 0

    def report(self) -> Report:
        timed = self.steps - WARM_UP_STEPS
        epoch_seconds = (self.ended - self.began) * self.steps_per_epoch / timed
        return super().report() | {
            "steps_timed": timed,
            "targets_per_epoch": self.targets_per_epoch,
            "epoch_seconds": epoch_seconds,
            "targets_per_second": self.targets_per_epoch / epoch_seconds,
        }


class RaceClock(Clock):
    """Runs from the start of the process until the budget is spent, and stands still during evaluation."""

    def __init__(self, seconds: float, events: pd.DataFrame, recommend: Recommend) -> None:
        super().__init__(seconds)
        self.events, self.recommend = events, recommend
        self.origin = STARTED
        self.curve: list[dict[str, float]] = []

    def expired(self) -> bool:
        return time.time() - self.origin >= self.seconds

    def end_epoch(self) -> None:
        elapsed = now() - self.origin
        metrics = evaluate(self.events, self.recommend)
        self.curve.append({"seconds": elapsed, "epochs": self.steps / self.steps_per_epoch, **metrics})
        self.origin = now() - elapsed

    def report(self) -> Report:
        return super().report() | {"curve": self.curve}


def training_clock(args: argparse.Namespace, events: pd.DataFrame, recommend: Recommend) -> Clock:
    if args.mode == "race":
        return RaceClock(args.seconds, events, recommend)
    return EpochClock(args.seconds, window_targets(events, args.max_len))


def lightning_trainer(lightning: ModuleType, args: argparse.Namespace, clock: Clock) -> Any:
    """A Trainer with no logging, checkpoints or validation, from the peer's own Lightning package."""

    # Closures, not bound methods: RecTools deep-copies its trainer, which would copy the clock too.
    def after_step(trainer: Any, *_: object) -> None:
        trainer.should_stop = clock.step(trainer.num_training_batches)

    def after_epoch(_: Any, module: torch.nn.Module) -> None:
        clock.end_epoch()
        module.train()

    return lightning.Trainer(
        accelerator=args.device,
        devices=1,
        precision="bf16-mixed" if args.precision == "bf16" else "32-true",
        max_epochs=-1,
        limit_val_batches=0,
        barebones=True,
        callbacks=[
            lightning.callbacks.LambdaCallback(on_train_batch_end=after_step, on_train_epoch_end=after_epoch)
        ],
    )
