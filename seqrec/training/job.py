"""What every worker runs: fit, refit if asked, score the held-out parts once, and write the run."""

import math
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch

from seqrec import storage
from seqrec.artifacts.run_folder import HELD_OUT_MODEL, METRICS, MODEL, SCORES, is_finished, mark_finished
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.errors import ClusterError, Diverged, SeqrecError
from seqrec.evaluation.evaluator import evaluate, evaluate_parts, measure_of, served_scope
from seqrec.evaluation.held_out import held_out
from seqrec.evaluation.ranking import SCOPES
from seqrec.evaluation.scores_file import writing_scores
from seqrec.ranking.ranker import Ranker
from seqrec.runtime import Runtime
from seqrec.storage.s3 import Unreachable
from seqrec.training.journal import Archive
from seqrec.training.loop import Fitted
from seqrec.training.models import bundle_of, facts_of
from seqrec.training.stages import fit_stages
from seqrec.training.warm import WarmStart

CHECKED_USERS = 5000
FAR = 1.25
"""A refit that is worse by this factor is damaged."""


@contextmanager
def guarded(runtime: Runtime, archive: Archive, dataset: Dataset) -> Iterator[None]:
    """Check that this worker reaches the files, and keep the caller's random numbers out of training."""
    for folder in (archive.lease.folder, dataset.path):
        with suppress(Unreachable):  # reading and writing wait out an outage
            storage.check_access(folder)
    if not archive.lease.claim.exists():
        raise _unseen(archive.lease.folder)
    if not dataset.path.exists():
        raise _unseen(dataset.path)
    try:
        with torch.random.fork_rng(devices=[runtime.device] if runtime.device.type == "cuda" else []):
            yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        raise SeqrecError("out of memory; choose a smaller model or train.batch_targets") from error


def _unseen(folder: storage.Location) -> ClusterError:
    return ClusterError(
        f"the node {socket.gethostname()} cannot see {folder}; use s3://, or a mount that all nodes share"
    )


@dataclass(frozen=True)
class TrainingJob:
    config: Config
    dataset: Dataset
    archive: Archive
    refit: bool
    warm: WarmStart | None = None

    def __call__(self, runtime: Runtime) -> None:
        with guarded(runtime, self.archive, self.dataset):
            if not is_finished(self.archive.folder):  # a worker can be lost just after the end
                self._run(runtime)

    def _run(self, runtime: Runtime) -> None:
        started = time.perf_counter()
        stages, ranker = self._fit(runtime)
        refitted: list[Fitted] = []
        served, fault = ranker, None
        if self.refit:
            try:
                refitted, served = self._fit(runtime, [stage.position.best_epoch for stage in stages])
                fault = self._fault_of(served, ranker, runtime)
            except Diverged as error:
                fault = error.args[0]
        if fault:
            runtime.report(f"The refit failed ({fault}), so the model from before it is served")
            served = ranker
        if runtime.rank != 0:
            evaluate_parts(ranker, self.dataset, runtime, keep=lambda part, outcomes: None)
            return

        with writing_scores(self.archive.folder / SCORES) as keep:
            results = evaluate_parts(ranker, self.dataset, runtime, keep=keep)
            seen = self.config.train.seen
            if seen == "auto":
                seen = SCOPES.get(served_scope(results["validation"]), "drop")
            runtime.report(f"Lists will {seen} the items already in a history, unless --seen says otherwise")
            self.archive.lease.check()
            bundle = bundle_of(self.config, self.dataset, served, seen, new_items=True)
            bundle.save(self.archive.folder / MODEL)
            if bundle.ranker.model is not ranker.model:
                bundle_of(self.config, self.dataset, ranker, seen).save(self.archive.folder / HELD_OUT_MODEL)
        metrics = {
            "model": self.config.recipe,
            "runtime": runtime.name,
            "workers": runtime.world,
            "device": runtime.device.type,
            "resumed_from_step": sum(stage.resumed_from_step for stage in stages + refitted),
            "seconds": time.perf_counter() - started,
            "refit": served is not ranker,
            **({"refit_fault": fault} if fault else {}),
            "from": self.warm.record if self.warm else None,
            **results,
            **_history(stages[-1]),
            "pretrain": _history(stages[0]) if self.config.pretrain else None,
        }
        storage.write_json(self.archive.folder / METRICS, metrics)
        mark_finished(self.archive.folder, self.dataset)

    def _fit(self, runtime: Runtime, refit_epochs: list[int] | None = None) -> tuple[list[Fitted], Ranker]:
        facts = facts_of(self.config, self.dataset, held_out_too=refit_epochs is not None)
        stages = fit_stages(
            self.config, self.dataset, facts, runtime, self.archive, refit_epochs, warm=self.warm
        )
        return stages, Ranker(stages[-1].model, facts.counts, facts.features)

    def _fault_of(self, refitted: Ranker, before: Ranker, runtime: Runtime) -> str | None:
        """A refit has trained on the test events, so only damage can leave it far behind on them."""
        if not self.config.learns:
            return None
        dataset, measure = self.dataset, measure_of(before, self.dataset)
        old, new = (
            evaluate(ranker, held_out(dataset, "test", runtime, bundle, CHECKED_USERS), measure, runtime)
            for ranker, bundle in [
                (before, None),
                (refitted, bundle_of(self.config, dataset, refitted, "drop")),
            ]
        )
        if before.model.scale:
            was, now = (scores.metrics["rolling"]["rmse"] for scores in (old, new))
            return f"RMSE {now:.3g} against {was:.3g}" if now > FAR * was else None
        was, now = (max(scope["ndcg@10"] for scope in scores.metrics.values()) for scores in (old, new))
        noise = 3 * math.sqrt(was / max(old.counts["users"], 1))  # a user's score is between 0 and 1
        return f"NDCG@10 {now:.3g} against {was:.3g}" if was > max(FAR * now, now + noise) else None


def _history(stage: Fitted) -> dict[str, Any]:
    return {"best_epoch": stage.position.best_epoch, "epochs": stage.position.epochs}
