"""Running a sweep's trials on Ray Tune.

A trial trains from its checkpoint up to a rung, reports, and goes on if the scheduler lets it. All that
outlives the process is in seqrec's own files, so Tune's folder is temporary and is never restored.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import ConcurrencyLimiter, Searcher

from seqrec.distributed.capacity import room
from seqrec.distributed.cluster import environment, is_private, log_level
from seqrec.distributed.launch import ATTEMPTS, last_line, launch, worker_device
from seqrec.distributed.placement import Placement
from seqrec.distributed.waiting import Watch, live_nodes, wait_for_room
from seqrec.errors import ClusterError, SeqrecError
from seqrec.progress import Event
from seqrec.runtime import Runtime
from seqrec.scratch import scratch_folder
from seqrec.training.loop import Pause
from seqrec.training.trial import Outcome, TrialJob

FIRST_RUNG, REDUCTION = 2, 4
"""ASHA keeps about a quarter of the trials at epochs 2, 8, 32 and so on."""
SPARE_TRIALS = 32
"""Trials that wait beyond those that fit now, so that an autoscaler sees the demand."""
_TUNE_ENVIRONMENT = {
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer reporter prints whatever the verbosity.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # A failed trial has no score.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # It would turn Ctrl-C into a normal return.
}

Jobs = Mapping[int, TrialJob | Callable[[], AbstractContextManager[TrialJob]]]
"""Each is a job, or gives one while it holds the folder for it."""

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Halving:
    spared: int | None
    """A trial that runs to its end whatever its scores."""
    earlier: Sequence[Outcome]
    """The trials that ended before a restart, which still set the bar."""


@dataclass(frozen=True)
class Round:
    jobs: Jobs
    placement: Placement
    halving: Halving | None
    deadline: float
    concurrent: int | None


def run_trials(plan: Round, on_change: Callable[[int, Outcome], None]) -> None:
    """Call inside `connect`. `on_change` hears of each trial's start, rungs and end."""
    placement, nested = plan.placement, plan.placement.max_workers > 1
    wait_for_room(placement.min_workers, placement.bundle, placement.wait_seconds, logger.info)
    # A trial that only drives Ray Train takes no CPU from its workers, and sits where no node is preempted.
    resources = {"node:__internal_head__": 0.001} if nested else placement.bundle
    trainable = tune.with_parameters(_Trial, work=(plan.jobs, placement, bool(plan.halving), plan.deadline))
    order = _InOrder(list(plan.jobs), plan.deadline)
    search = tune.TuneConfig(
        search_alg=ConcurrencyLimiter(order, plan.concurrent or _at_once(placement)),
        scheduler=_Halving(plan.halving) if plan.halving else None,
        num_samples=len(plan.jobs),
        reuse_actors=True,
    )
    watch = Watch(placement.min_workers, placement.bundle, placement.wait_seconds)
    with (
        scratch_folder() as scratch,
        environment(**_TUNE_ENVIRONMENT),
        log_level("ray.tune", logging.ERROR),  # It would warn of each trial that it has no log for.
    ):
        running = tune.RunConfig(
            storage_path=str(scratch),
            failure_config=tune.FailureConfig(max_failures=ATTEMPTS - 1),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            callbacks=[_Reporter(on_change, watch)],
            verbose=0,
        )
        placed = tune.with_resources(trainable, tune.PlacementGroupFactory([resources]))
        tune.Tuner(placed, tune_config=search, run_config=running).fit()


def _at_once(placement: Placement) -> int:
    fitting = room(live_nodes(), placement.bundle) // placement.max_workers
    if placement.max_workers > 1:  # each has processes on the head while it waits
        return max(fitting, 1) + (0 if is_private() else 2)
    # Tune keeps an actor for reuse only while another trial is waiting.
    return 2 * fitting + (0 if is_private() else SPARE_TRIALS)


class _Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], work: tuple[Jobs, Placement, bool, float]) -> None:
        self.jobs, self.placement, self.halving, self.deadline = work
        self.warnings: list[Event] = []
        if self.placement.max_workers == 1:
            self.device = worker_device(self.placement.bundle, self.warnings.append)
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        torch.cuda.empty_cache()  # other trials may share the GPU
        self.number, self.rung = config["number"], FIRST_RUNG if self.halving else math.inf
        self.started = time.perf_counter()
        self.late = time.time() > self.deadline and self.number != next(iter(self.jobs))
        return True

    def step(self) -> dict[str, Any]:
        rung, self.rung = self.rung, self.rung * REDUCTION
        try:
            outcome = Outcome(status="skipped") if self.late else self._train(Pause(rung, self.deadline))
        except (ClusterError, OSError) as error:
            return {"done": True, "fatal": str(error)}
        # After any other error Tune replaces this process, whose CUDA state may be broken.
        except SeqrecError as error:
            outcome = Outcome(status="failed", error=str(error))
        if outcome.status == "running" and time.time() > self.deadline:
            outcome.status = "out of time"
        outcome.seconds = time.perf_counter() - self.started
        scores = {"rung": rung, "merit": outcome.merit_at(rung)} if self.halving and outcome.merits else {}
        return {
            "done": outcome.status != "running",
            "outcome": outcome.model_dump_json(),
            "warnings": self.warnings,
            **scores,
        }

    def _train(self, pause: Pause) -> Outcome:
        given = self.jobs[self.number]
        with nullcontext(given) if isinstance(given, TrialJob) else given() as job:
            if self.placement.max_workers > 1:
                return launch(
                    lambda runtime: job(runtime, pause), self.placement, lambda event: None, job.archive
                )
            return job(Runtime(self.device), pause)


class _InOrder(Searcher):
    def __init__(self, numbers: list[int], deadline: float) -> None:
        super().__init__()
        self.numbers, self.deadline, self.given = numbers, deadline, 0

    def suggest(self, trial_id: str) -> Any:
        if self.given == len(self.numbers) or (self.given and time.time() > self.deadline):
            return Searcher.FINISHED
        self.given += 1
        return {"number": self.numbers[self.given - 1]}

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Halving(ASHAScheduler):
    def __init__(self, halving: Halving) -> None:
        super().__init__("rung", "merit", "max", 10**6, FIRST_RUNG, REDUCTION, stop_last_trials=False)
        self.spared = halving.spared
        for number, outcome in enumerate(halving.earlier):
            trial, rung = SimpleNamespace(trial_id=f"earlier-{number}"), FIRST_RUNG
            self.on_trial_add(None, trial)
            # One that ended by itself between two rungs was counted at the next.
            while rung <= len(outcome.merits) * (REDUCTION if outcome.status == "finished" else 1):
                super().on_trial_result(None, trial, {"rung": rung, "merit": outcome.merit_at(rung)})
                rung *= REDUCTION

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return self.CONTINUE if trial.config["number"] == self.spared else decision


class _Reporter(tune.Callback):
    def __init__(self, on_change: Callable[[int, Outcome], None], watch: Watch) -> None:
        self.on_change, self.watch, self.watched = on_change, watch, time.monotonic()
        self.fatal: Exception | None = None
        self.warned: set[str] = set()

    def __getstate__(self) -> None:
        """A Tuner pickles its callbacks, to be restored. This one never is, and holds the terminal."""

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        self._tell(trial, Outcome(status="running"))

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        if "fatal" in result:
            self.fatal = ClusterError(result["fatal"])
            return
        for warning in set(result["warnings"]) - self.warned:
            self.warned.add(warning)
            logger.warning(warning)
        outcome = Outcome.model_validate_json(result["outcome"])
        if result["done"] and outcome.status == "running":
            outcome.status = "stopped"
        self._tell(trial, outcome)

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        cause = trial.get_error()
        error = last_line(cause) if cause else "its process died"
        self._tell(trial, Outcome(status="failed", error=error))

    def on_step_end(self, **_: Any) -> None:
        if self.fatal:
            raise self.fatal
        if time.monotonic() - self.watched > 5:
            self.watch.check()
            self.watched = time.monotonic()

    def _tell(self, trial: Any, outcome: Outcome) -> None:
        try:
            self.on_change(trial.config["number"], outcome)
        except (SeqrecError, OSError) as error:  # raised here, Tune would wrap it in a traceback
            self.fatal = error
