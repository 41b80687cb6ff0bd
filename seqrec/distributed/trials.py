"""Running a sweep's trials on Ray Tune.

A trial trains from its checkpoint up to a rung, reports, and goes on unless it is stopped. All that
outlives the process is in seqrec's own files, so Tune's folder is temporary and is never restored.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from ray import tune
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

SPARE_TRIALS = 32
"""Trials that wait beyond those that fit now, so that an autoscaler sees the demand."""
_TUNE_ENVIRONMENT = {
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer reporter prints whatever the verbosity.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # It would turn Ctrl-C into a normal return.
}

Jobs = Mapping[int, TrialJob | Callable[[], AbstractContextManager[TrialJob]]]
"""Each is a job, or gives one while it holds the folder for it."""

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Round:
    jobs: Jobs
    placement: Placement
    concurrent: int | None
    deadline: float = math.inf
    rungs: tuple[int, ...] = ()
    """The epochs at which a trial reports."""


def run_trials(
    plan: Round,
    on_change: Callable[[int, Outcome], None],
    lasts: Callable[[int, Outcome], bool] = lambda number, outcome: True,
) -> None:
    """Call inside `connect`. `on_change` hears of each trial's start, rungs and end; `lasts` may stop it."""
    placement, nested = plan.placement, plan.placement.max_workers > 1
    wait_for_room(placement.min_workers, placement.bundle, placement.wait_seconds, logger.info)
    # A trial that only drives Ray Train takes no CPU from its workers, and sits where no node is preempted.
    resources = {"node:__internal_head__": 0.001} if nested else placement.bundle
    trainable = tune.with_parameters(_Trial, plan=plan)
    order = _InOrder(list(plan.jobs), plan.deadline)
    search = tune.TuneConfig(
        search_alg=ConcurrencyLimiter(order, plan.concurrent or _at_once(placement)),
        num_samples=len(plan.jobs),
        reuse_actors=True,
    )
    watch = Watch(placement.min_workers, placement.bundle, placement.wait_seconds)
    supervisor = _Supervisor(on_change, lasts, watch)
    with (
        scratch_folder() as scratch,
        environment(**_TUNE_ENVIRONMENT),
        log_level("ray.tune", logging.ERROR),  # It would warn of each trial that it has no log for.
    ):
        running = tune.RunConfig(
            storage_path=str(scratch),
            failure_config=tune.FailureConfig(max_failures=ATTEMPTS - 1),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            callbacks=[supervisor],
            stop=supervisor,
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
    def setup(self, config: dict[str, Any], plan: Round) -> None:
        self.plan = plan
        self.warnings: list[Event] = []
        if plan.placement.max_workers == 1:
            self.device = worker_device(plan.placement.bundle, self.warnings.append)
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        torch.cuda.empty_cache()  # other trials may share the GPU
        self.number, self.epochs, self.started = config["number"], 0, time.perf_counter()
        self.late = time.time() > self.plan.deadline and self.number != next(iter(self.plan.jobs))
        return True

    def step(self) -> dict[str, Any]:
        rung = next((rung for rung in self.plan.rungs if rung > self.epochs), None)
        pause = Pause(rung or math.inf, self.plan.deadline)
        try:
            outcome = Outcome(status="skipped") if self.late else self._train(pause)
        except (ClusterError, OSError) as error:
            return {"done": True, "fatal": str(error)}
        # After any other error Tune replaces this process, whose CUDA state may be broken.
        except SeqrecError as error:
            outcome = Outcome(status="failed", error=str(error))
        if outcome.status == "running" and time.time() > self.plan.deadline:
            outcome.status = "out of time"
        # One that ended between two rungs counts at the next. One that resumed beyond a rung has passed it.
        if rung and outcome.scopes and outcome.epochs <= rung:
            outcome.rungs = {rung: outcome.merits}
        self.epochs, outcome.seconds = outcome.epochs, time.perf_counter() - self.started
        return {"done": outcome.status != "running", "outcome": outcome, "warnings": self.warnings}

    def _train(self, pause: Pause) -> Outcome:
        given, placement = self.plan.jobs[self.number], self.plan.placement
        with nullcontext(given) if isinstance(given, TrialJob) else given() as job:
            if placement.max_workers > 1:
                return launch(lambda runtime: job(runtime, pause), placement, lambda event: None, job.archive)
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


@dataclass(eq=False)
class _Supervisor(tune.Callback, tune.Stopper):
    on_change: Callable[[int, Outcome], None]
    lasts: Callable[[int, Outcome], bool]
    watch: Watch
    watched: float = field(default_factory=time.monotonic)
    fatal: Exception | None = None
    warned: set[str] = field(default_factory=set)

    def __getstate__(self) -> None:
        """A Tuner pickles this, to be restored. It never is, and this holds the terminal."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Whether to stop the trial."""
        return not result["done"] and not self.lasts(result["config"]["number"], result["outcome"])

    def stop_all(self) -> bool:
        return False

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        self._tell(trial, Outcome(status="running"))

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        if "fatal" in result:
            self.fatal = ClusterError(result["fatal"])
            return
        for warning in set(result["warnings"]) - self.warned:
            self.warned.add(warning)
            logger.warning(warning)
        outcome = result["outcome"]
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
