"""Commands that train."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table

import seqrec
from seqrec import console
from seqrec.api.options import RETRAIN, RUN, TRAIN, TUNE
from seqrec.cli.flags import Commands, Out

if TYPE_CHECKING:
    from seqrec.api.retraining.rounds import Round

REJECTED = 3
"""The exit status of a round whose model was clearly worse than the published one."""
INPUTS = "times: a time column in the log. text, attributes: `--items FILE` when preparing it."

commands = Commands("Train")

Log = Annotated[str | None, typer.Argument(metavar="LOG", help="The event log, as for `prepare`.")]
Job = Annotated[str | None, typer.Option(metavar="FILE", help="Take the other options from YAML.")]
DatasetFolder = Annotated[str, typer.Argument(metavar="DATASET", help="A folder written by `prepare`.")]


@commands.taking(RUN)
def run(
    log: Log = None,
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="The folder to write.")] = None,
    job: Job = None,
    **options: Any,
) -> None:
    """Prepare a log, train, evaluate, refit, and write every user's recommendations.

    With --grid it tunes first, and the winner is the run.
    """
    from seqrec.api.jobs import read_job

    if job is not None and "command" in read_job(job):
        _show_round(seqrec.retrain(log, out, job=job, **options))
        return
    finished = seqrec.run(log, out, job=job, **options)
    console.show_metrics(finished.metrics)
    console.show_samples(finished.samples())


@commands.taking(TRAIN)
def train(dataset: DatasetFolder, out: Out, **options: Any) -> None:
    """Train on a dataset and evaluate.

    Repeat a stopped command to resume it.
    """
    console.show_metrics(seqrec.train(dataset, out, **options).metrics)


@commands.taking(TUNE)
def tune(dataset: DatasetFolder, out: Out, grid: str, **options: Any) -> None:
    """Try a grid of settings on validation, and test the winner.

    Repeat a stopped command to resume it.
    """
    console.show_metrics(seqrec.tune(dataset, out, grid, **options).best.metrics)


@commands.taking(RETRAIN)
def retrain(
    log: Log = None,
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="Where models are published.")] = None,
    job: Job = None,
    **options: Any,
) -> None:
    """Train on a log that has grown, and publish the model if it is better.

    The exit status is 3 if it is clearly worse.
    """
    _show_round(seqrec.retrain(log, out, job=job, **options))


def _show_round(finished: "Round") -> None:
    console.say(str(finished))
    if finished.outcome == "rejected":
        raise typer.Exit(REJECTED)


@commands.taking()
def models() -> None:
    """List what --model can name, and what each needs."""
    from seqrec.models.config import ModelConfig
    from seqrec.objectives.config import ObjectiveConfig
    from seqrec.recipes.overview import overviews

    kinds = {"Models": sorted(ModelConfig.kinds()), "Objectives": sorted(ObjectiveConfig.kinds())}
    names = (Column(name, no_wrap=True) for name in ("recipe", "tasks", "needs", "+uf"))
    table = Table(*names, "what it is", caption=INPUTS)
    for row in overviews():
        table.add_row(row.name, "\n".join(row.tasks), "\n".join(row.needs), "yes" * row.takes_uf, row.summary)
    console.results.print(table)
    for title, named in kinds.items():
        console.results.print(f"{title} for a recipe of your own: {console.printable(', '.join(named))}")
