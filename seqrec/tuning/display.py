"""A sweep on the terminal: a line for each trial that ends, under a live table of the leaders."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.live import Live
from rich.table import Column, Table

from seqrec import console
from seqrec.artifacts.manifests import Lead
from seqrec.training.trial import metric_of
from seqrec.tuning.ledger import Ledger, Trial

LEADERS = 10

logger = logging.getLogger("seqrec")


@contextmanager
def sweep_display(ledger: Ledger) -> Iterator[Callable[[Trial], None]]:
    """A function to call when a trial has changed."""
    with Live(console=console.messages, transient=True, auto_refresh=False) as live:

        def show(trial: Trial) -> None:
            if trial.outcome.status not in ("running", "skipped"):
                announce(ledger, trial)
            if console.messages.is_terminal:
                live.update(leaders(ledger), refresh=True)

        yield show


def announce(ledger: Ledger, trial: Trial) -> None:
    outcome, scores = trial.outcome, ledger.scores(trial)
    line = f"trial {trial.number:3}  {settings_of(trial)}  {outcome.status}"
    if outcome.status == "failed":
        logger.warning(f"{line}: {outcome.error}")
    else:
        score = f"{metric_of(scores)} {scores[metric_of(scores)]:.4f} ({ledger.scope})"
        logger.info(f"{line} at epoch {outcome.epochs}, validation {score}")


def announce_winner(winner: Trial, lead: Lead | None) -> None:
    logger.info(f"Best on validation: trial {winner.number}, {settings_of(winner)}")
    if lead:
        verdict = "within the noise, so either may be the better" if lead.within_noise else "beyond the noise"
        gap = f"{abs(lead.difference):.4f} in {lead.metric}"
        logger.info(f"Its lead of {gap} over trial {lead.runner_up} is {verdict} (p = {lead.p:.2g})")


def settings_of(trial: Trial) -> str:
    return " ".join(
        f"{key}={_text(value)}" for key, value in (trial.point.values | {"seed": trial.seed}).items()
    )


def leaders(ledger: Ledger) -> Table:
    counts = Counter(trial.outcome.status for trial in ledger.trials)
    caption = ", ".join(f"{count} {status}" for status, count in counts.items())
    scope = ledger.scope
    scored = sorted((t for t in ledger.trials if t.outcome.scopes), key=lambda t: -t.outcome.merits[scope])
    if not scored:
        return Table("trial", "status", caption=caption, min_width=len(caption))
    keys, metric = list(scored[0].point.values), metric_of(ledger.scores(scored[0]))
    names = ["trial", *(key.rpartition(".")[2] for key in keys), "seed", "status", "epochs", metric]
    columns = (Column(name, overflow="fold") for name in names)
    table = Table(*columns, title=f"Validation ({scope})", caption=caption)
    for trial in scored[:LEADERS]:
        values, outcome = (trial.point.values[key] for key in keys), trial.outcome
        cells = trial.number, *values, trial.seed, outcome.status, outcome.epochs
        table.add_row(*map(_text, cells), f"{outcome.scopes[scope][metric]:.4f}")
    return table


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else console.printable(str(value))
