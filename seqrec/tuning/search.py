"""Running a sweep's trials, or those that a killed sweep left, and choosing the winner."""

import hashlib
import logging
import math
import time
from collections.abc import Hashable

from seqrec import console, storage
from seqrec.artifacts.manifests import SweepManifest
from seqrec.artifacts.run_folder import CHECKPOINTS, check_same, remove_partial
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.inference.sweep import TABLE
from seqrec.storage import Location, names_in
from seqrec.storage.lease import Lease
from seqrec.training.journal import Archive
from seqrec.training.needs import check_inputs
from seqrec.training.trial import Outcome, TrialJob
from seqrec.tuning.display import announce, announce_winner, leaders, sweep_display
from seqrec.tuning.grid import Grid
from seqrec.tuning.ledger import DONE, RUNGS, TRIALS, Ledger, Trial
from seqrec.tuning.options import SearchOptions

PLAN, WINNER = "sweep.json", "winner.json"
TABLE_SECONDS = 10.0

logger = logging.getLogger("seqrec")


class Search:
    def __init__(
        self, grid: Grid, dataset: Dataset, folder: Location, lease: Lease, options: SearchOptions
    ) -> None:
        """Refuses a folder that holds anything but this same sweep."""
        self.dataset, self.folder, self.lease, self.options = dataset, folder, lease, options
        self.grid = grid.settled(dataset)
        self.deadline = time.time() + (options.time_budget or math.inf)
        self._check_or_record_plan()
        remove_partial(folder)
        self.ledger = Ledger(self.grid, folder)

    def winner(self, placement: Placement) -> Trial:
        """Once it is chosen no trial runs again, since its test scores may be known."""
        if not (self.folder / WINNER).exists():
            self._search(placement)
        chosen = storage.read_json(self.folder / WINNER)
        winner = self.ledger.trials[chosen.pop("trial")]
        self.manifest = SweepManifest(
            dataset_hash=self.dataset.hash, best_trial=winner.number, best=winner.point.values, **chosen
        )
        announce_winner(winner, self.manifest.lead)
        return winner

    def finish(self) -> None:
        self.lease.check()
        self.ledger.drop_checkpoints(self.ledger.checkpointed)
        self.manifest.write(self.folder)

    def _search(self, placement: Placement) -> None:
        trials = self.ledger.trials
        self._refuse_unfit_trials()
        if done := sum(trial.outcome.status in DONE for trial in trials):
            logger.info(f"Resuming: {done} of {len(trials)} trials are done")
        self._run(placement)
        for trial in trials:
            if trial.outcome.status in ("waiting", "running"):
                self.ledger.record(trial.number, Outcome(status="skipped"), self.lease)
        if not (winner := self.ledger.leader()):
            self.ledger.write_table()
            cause = next(trial.outcome.error for trial in trials if trial.outcome.error)
            raise SeqrecError(f"every trial failed; the first said: {cause}")
        if failed := sum(trial.outcome.status == "failed" for trial in trials):
            logger.warning(f"{failed} of {len(trials)} trials failed; trials.parquet has their errors")
        self.ledger.write_table(winner)
        console.messages.print(leaders(self.ledger))
        lead = self.ledger.lead()
        chosen = {"trial": winner.number, "scope": self.ledger.scope, "lead": lead and lead.model_dump()}
        storage.write_json(self.folder / WINNER, chosen)

    def _refuse_unfit_trials(self) -> None:
        """Those that cannot start count as failed, without troubling the cluster."""
        self.unfit = set()
        problems: dict[Hashable, str | None] = {}
        for point, siblings in zip(self.grid.points, self.ledger.by_point.values(), strict=True):
            problem = point.problem
            if config := point.config:
                # Most points ask the same of the dataset, and checking that can mean reading it.
                wants = config.recipe, config.model.kind, config.model.text, frozenset(config.needs)
                if wants not in problems:
                    problems[wants] = self._problem_of(config)
                problem = problems[wants]
            for trial in siblings if problem else ():
                trial.outcome = Outcome(status="failed", error=problem)
                self.unfit.add(trial.number)
                announce(self.ledger, trial)

    def _problem_of(self, config: Config) -> str | None:
        try:
            check_inputs(config, self.dataset)
        except SeqrecError as error:
            return str(error)
        return None

    def _run(self, placement: Placement) -> None:
        """Under ASHA the first seed is judged, and the points that last then get their other seeds."""
        from seqrec.distributed.launch import connected
        from seqrec.distributed.trials import Round, run_trials

        ledger, tabled = self.ledger, time.monotonic()
        left = [t for t in ledger.trials if t.outcome.status not in DONE and t.number not in self.unfit]
        if not left:
            return

        def run(trials: list[Trial], rungs: tuple[int, ...] = ()) -> None:
            archives = {t.number: Archive(t.folder, self.lease, placement.checkpoint_seconds) for t in trials}
            jobs = {t.number: TrialJob(t.config, self.dataset, archives[t.number]) for t in trials}
            if jobs:
                run_trials(
                    Round(jobs, placement, self.options.concurrent_trials, self.deadline, rungs), note, lasts
                )

        def note(number: int, outcome: Outcome) -> None:
            nonlocal tabled
            ledger.record(number, outcome, self.lease)
            show(ledger.trials[number])
            if time.monotonic() - tabled > TABLE_SECONDS:
                ledger.write_table()
                tabled = time.monotonic()

        def lasts(number: int, outcome: Outcome) -> bool:
            ledger.record(number, outcome, self.lease)
            spared = ledger.trials[number].point.is_base
            return spared or all(ledger.passes(number, rung) for rung in outcome.rungs)

        logger.info(f"Running {len(left)} trial(s) on Ray Tune")
        with connected(placement), sweep_display(ledger) as show:
            if self.options.search == "grid":
                run(left)
                return
            firsts = {siblings[0].number: siblings[0] for siblings in ledger.by_point.values()}
            run([t for t in left if t.number in firsts], RUNGS)
            lasted = {trial.point_number for trial in firsts.values() if trial.outcome.status == "finished"}
            if time.time() < self.deadline:
                run([t for t in left if t.number not in firsts and t.point_number in lasted])

    def _check_or_record_plan(self) -> None:
        first = next(point.config for point in self.grid.points if point.config)
        configs = [p.config and p.config.model_dump_json(exclude_defaults=True) for p in self.grid.points]
        plan = {
            "dataset_hash": self.dataset.hash,
            "search": self.options.search,
            "seeds": self.grid.seeds,
            "grid": repr(self.grid.blocks),
            "first_trial": first.model_dump(),
            "hash_of_all_trials": hashlib.sha256(repr(configs).encode()).hexdigest()[:16],
        }
        names = names_in(self.folder)
        if PLAN in names:
            stored = storage.read_json(self.folder / PLAN)
            stored["first_trial"] = Config.parse(stored["first_trial"]).model_dump()
            check_same(self.folder, "sweep", stored, plan)
        elif names:
            raise SeqrecError(
                f"{self.folder} holds files that are not a sweep's; give --out a new or empty folder"
            )
        else:
            storage.write_json(self.folder / PLAN, plan)

    def abandon_if_empty(self) -> None:
        """After a failure with nothing to resume, free the folder for other settings."""
        ledger = self.ledger
        if not any(trial.outcome.scopes for trial in ledger.trials) and not any(
            names_in(ledger.trials[number].folder / CHECKPOINTS) for number in ledger.checkpointed
        ):
            self.lease.check()
            for name in names_in(self.folder) & {PLAN, TRIALS, TABLE}:
                storage.remove(self.folder / name)
