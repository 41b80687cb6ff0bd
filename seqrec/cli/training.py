"""Commands that train."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import seqrec
from seqrec import console
from seqrec.cli.data import prepare_options
from seqrec.cli.options import DatasetFolder, Out, RunFolder, Seen, given, taking

if TYPE_CHECKING:
    from seqrec.api.retraining.rounds import Round

REJECTED = 3
"""The exit status of a round whose model was clearly worse than the published one."""

commands = typer.Typer()

Log = Annotated[str | None, typer.Argument(metavar="LOG", help="The event log, as for `prepare`.")]
Job = Annotated[str | None, typer.Option(metavar="FILE", help="Take the other options from YAML.")]
Model = Annotated[
    str | None, typer.Option(help="best (default), ufrec, s2pnm, another recipe, NAME+uf, or a YAML file.")
]
Task = Annotated[Literal["ranking", "rating"] | None, typer.Option(help="By default, ranking.")]
Seed = Annotated[int | None, typer.Option(help="Seeds the weights, the data order and dropout.")]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Workers = Annotated[
    str | None, typer.Option(metavar="N|MIN:MAX", help="Train on Ray with this many workers, or elastically.")
]
Gpus = Annotated[float | None, typer.Option(help="GPUs for each Ray worker.")]
Cpus = Annotated[float | None, typer.Option(help="CPUs, and so threads, for each Ray worker.")]
Address = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A running Ray cluster.")]
GRID_HELP = "ufrec, s2pnm, or a YAML file of settings and their values."


def model_options(
    model: Model = None,
    task: Task = None,
    seed: Seed = None,
    settings: Changes = None,
    report: Annotated[bool | None, typer.Option(help="Write report.html. That is the default.")] = None,
) -> None:
    """What is trained."""


def warm_options(
    from_run: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Start from this run's weights and recipe.")
    ] = None,
) -> None:
    """What it starts from."""


def placement_options(
    workers: Workers = None,
    gpus_per_worker: Gpus = None,
    cpus_per_worker: Cpus = None,
    address: Address = None,
    checkpoint_seconds: Annotated[
        float | None, typer.Option(help="Checkpoint this often within an epoch. By default 300.")
    ] = None,
    wait_seconds: Annotated[
        float | None, typer.Option(help="How long a cluster may take to add nodes. By default 1800.")
    ] = None,
) -> None:
    """Where it is trained."""


def search_options(
    search: Annotated[
        Literal["grid", "asha"] | None,
        typer.Option(help="Train every point fully (default), or stop weak ones."),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Judge each point by the mean of this many seeds.")
    ] = None,
    time_budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="End the search after this long, such as 90m or 2h.")
    ] = None,
    concurrent_trials: Annotated[int | None, typer.Option(help="By default, as many as fit.")] = None,
) -> None:
    """How a grid is searched."""


def output_options(
    refit: Annotated[
        bool | None, typer.Option(help="Then train on all events, for serving. That is the default.")
    ] = None,
    k: Annotated[int | None, typer.Option("--k", help="The length of each list. By default 10.")] = None,
    seen: Seen = None,
) -> None:
    """What is made of the trained model."""


def show_round(finished: "Round") -> None:
    console.results.print(console.printable(str(finished)), soft_wrap=True)
    if finished.outcome == "rejected":
        raise typer.Exit(REJECTED)


@commands.command()
@taking(output_options, prepare_options, model_options, warm_options, placement_options, search_options)
def run(
    log: Log = None,
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="The folder to write.")] = None,
    job: Job = None,
    grid: Annotated[str | None, typer.Option(help=f"Tune first. {GRID_HELP}")] = None,
    **options: Any,
) -> None:
    """Prepare a log, train, evaluate, refit, and write every user's recommendations."""
    from seqrec.jobs import read_job

    options = given(options | {"grid": grid})
    if job is not None and "command" in read_job(job, expand=False):
        show_round(seqrec.retrain(log, out, job=job, **options))
        return
    finished = seqrec.run(log, out, job=job, **options)
    console.show_metrics(finished.metrics)
    console.show_samples(finished.samples(seen=options.get("seen")))


@commands.command()
@taking(search_options, model_options, placement_options)
def tune(
    dataset: DatasetFolder, out: Out, grid: Annotated[str, typer.Option(help=GRID_HELP)], **options: Any
) -> None:
    """Try a grid of settings on validation, and test the winner. Repeat a stopped command to resume it."""
    console.show_metrics(seqrec.tune(dataset, out, grid, **given(options)).best.metrics)


@commands.command()
@taking(model_options, warm_options, placement_options)
def train(dataset: DatasetFolder, out: Out, **options: Any) -> None:
    """Train on a dataset and evaluate. Repeat a stopped command to resume it."""
    console.show_metrics(seqrec.train(dataset, out, **given(options)).metrics)


@commands.command()
def evaluate(
    run: RunFolder,
    dataset: Annotated[
        str | None, typer.Argument(metavar="[DATASET]", help="By default the run's own.")
    ] = None,
) -> None:
    """Score a run's model on a dataset's held-out events."""
    console.show_metrics(seqrec.evaluate(run, dataset))
