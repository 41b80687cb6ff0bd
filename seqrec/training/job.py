"""What every worker runs: fit, score the held-out parts once, and write the run."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch

from seqrec import storage
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.errors import SeqrecError
from seqrec.evaluation.evaluator import evaluate_parts
from seqrec.runtime import Runtime
from seqrec.serving.bundle import Bundle, Description
from seqrec.serving.ranker import Ranker, Seen
from seqrec.training.folder import CHECKPOINT, CONFIG
from seqrec.training.loop import fit


@dataclass(frozen=True)
class TrainingJob:
    config: Config
    dataset: Dataset
    out: Path

    def __call__(self, runtime: Runtime) -> None:
        for needed in (self.out / CONFIG, self.dataset.path):
            if not needed.exists():
                raise SeqrecError(
                    f"a worker cannot see {needed}; on a cluster, use a mount that all nodes share"
                )
        started = time.perf_counter()
        fitted = fit(self.config, self.dataset, runtime, self.out / CHECKPOINT)
        ranker = Ranker(fitted.model, torch.tensor(self.dataset.item_counts()))
        results = evaluate_parts(ranker, self.dataset, runtime)
        if runtime.rank != 0:
            return

        scores = {scope: metrics["ndcg@10"] for scope, metrics in results["validation"].items()}
        seen: Seen = "keep" if scores["all"] > scores["unseen"] else "drop"
        runtime.report(f"Lists {seen} seen items by default, which does better on validation")
        item_ids = self.dataset.item_ids()[: self.dataset.trained_items]
        Bundle(Description(model=self.config.model, seen=seen), ranker, item_ids).save(self.out / "model")
        metrics = {
            "model": self.config.recipe,
            "runtime": runtime.name,
            "workers": runtime.world,
            "device": runtime.device.type,
            "resumed_from_step": fitted.resumed_from_step,
            "seconds": time.perf_counter() - started,
            "best_epoch": fitted.position.best_epoch,
            **results,
            "epochs": fitted.position.epochs,
        }
        storage.write_json(self.out / "metrics.json", metrics)
        # Relative where the dataset is inside the run, so that the folder can be moved.
        inside = self.dataset.path.is_relative_to(self.out)
        where = self.dataset.path.relative_to(self.out) if inside else self.dataset.path
        storage.write_manifest(self.out, "run", {"dataset": str(where), "dataset_hash": self.dataset.hash})
        storage.remove(self.out / CHECKPOINT)
