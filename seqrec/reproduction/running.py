"""Making runs, one after another in this process or several at once on Ray. A failure ends only its own."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from seqrec.artifacts.run_folder import claimed, is_finished, record_config
from seqrec.console import training_display
from seqrec.devices import default_device
from seqrec.distributed.placement import Placement
from seqrec.errors import ClusterError, SeqrecError
from seqrec.reproduction.plan import Panel, needed
from seqrec.reproduction.store import Slot, Store
from seqrec.runtime import Runtime
from seqrec.storage import Location
from seqrec.storage.lease import Busy
from seqrec.training.job import TrainingJob
from seqrec.training.journal import Archive
from seqrec.training.loop import NEVER, Pause
from seqrec.training.needs import check_inputs
from seqrec.training.trial import Outcome, TrialJob

logger = logging.getLogger("seqrec")


class WholeRun(TrialJob):
    """A trial that never pauses, and ends as a run."""

    def __call__(self, runtime: Runtime, pause: Pause) -> Outcome:
        TrainingJob(self.config, self.dataset, self.archive, refit=False)(runtime)
        return Outcome(status="finished")


def make_runs(panels: Sequence[Panel], store: Store, placement: Placement, concurrent: int | None) -> None:
    """In two rounds, if validation has to choose a row's settings before its other seeds can start."""
    tried: set[Location] = set()
    with ExitStack() as stack:
        while slots := [slot for slot in needed(panels) if slot.folder not in tried and not slot.finished]:
            for slot in slots:
                slot.forget_failure()
            if not placement.on_ray:
                _in_this_process(slots, placement)
            else:
                from seqrec.distributed.launch import connected

                if not tried:
                    stack.enter_context(connected(placement))
                _on_ray(slots, placement, concurrent)
            tried |= {slot.folder for slot in slots}
            store.look_again()


def _in_this_process(slots: Sequence[Slot], placement: Placement) -> None:
    """A run that another command is making is put off, and then waited for."""
    queue = [(number, slot, False) for number, slot in enumerate(slots, 1)]
    for number, slot, wait in queue:
        if is_finished(slot.folder):
            continue
        logger.info(f"Run {number} of {len(slots)}: {slot}")
        with _recorded(slot):
            check_inputs(slot.config, slot.dataset, remote=False)
            try:
                with _job(slot, placement, wait) as job, training_display() as listener:
                    job(Runtime(default_device(), listener), NEVER)
            except Busy:
                logger.info("Another command is making it")
                queue.append((number, slot, True))


def _on_ray(slots: Sequence[Slot], placement: Placement, concurrent: int | None) -> None:
    from seqrec.distributed.trials import Round, run_trials

    def note(number: int, outcome: Outcome) -> None:
        if outcome.status == "failed":
            _fail(slots[number], str(outcome.error))
        elif outcome.status == "finished":
            logger.info(f"Run {number + 1} of {len(slots)} took {outcome.seconds:,.0f} s: {slots[number]}")

    jobs = {}
    for number, slot in enumerate(slots):
        with _recorded(slot):
            check_inputs(slot.config, slot.dataset)
            jobs[number] = partial(_job, slot, placement, wait=True)
    if jobs:
        logger.info(f"Making {len(jobs)} run(s) on Ray")
        run_trials(Round(jobs, placement, concurrent), note)


@contextmanager
def _job(slot: Slot, placement: Placement, wait: bool) -> Iterator[WholeRun]:
    """Claims the run's folder only while it trains, so that commands can share the output folder."""
    with claimed(slot.folder, slot.config, wait) as lease:
        record_config(slot.folder, slot.config, slot.dataset)
        yield WholeRun(slot.config, slot.dataset, Archive(slot.folder, lease, placement.checkpoint_seconds))


@contextmanager
def _recorded(slot: Slot) -> Iterator[None]:
    try:
        yield
    except (ClusterError, OSError):  # every other run would meet it too
        raise
    except Exception as error:
        _fail(slot, str(error) if isinstance(error, SeqrecError) else repr(error))


def _fail(slot: Slot, error: str) -> None:
    logger.warning(f"{slot} failed: {error}")
    slot.record_failure(error)
