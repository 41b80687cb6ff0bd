"""Commands that judge finished runs."""

from typing import Annotated, Any

import typer

import seqrec
from seqrec import console
from seqrec.api.options import COMPARE, REPRODUCE
from seqrec.cli.flags import Commands, Out, RunFolder

commands = Commands("Judge")


@commands.taking()
def evaluate(
    run: RunFolder,
    dataset: Annotated[
        str | None, typer.Argument(metavar="[DATASET]", help="By default the run's own.")
    ] = None,
) -> None:
    """Score a run's model on a dataset's held-out events."""
    console.show_metrics(seqrec.evaluate(run, dataset))


@commands.taking(COMPARE)
def compare(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="BASELINE RUN...", help="Runs or sweeps. The first is the baseline."),
    ],
    require_better: Annotated[
        bool,
        typer.Option("--require-better", help="Exit with 1 unless all beat the baseline significantly."),
    ] = False,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Also write .parquet or .csv.")] = None,
    **options: Any,
) -> None:
    """Test whether runs really differ from the first.

    Runs that differ only in seed are one system.
    """
    from seqrec.inference.output import write_tables

    found = seqrec.compare(*runs, **options)
    if out is not None:
        write_tables([found.table], out)
    console.show_comparison(found.rows, found.users, found.options.part, found.options.alpha)
    console.say(found.summary)
    for note in found.notes:
        console.logger.info(note)
    if require_better and not found.better:
        raise typer.Exit(1)


@commands.taking()
def report(run: Annotated[str, typer.Argument(metavar="RUN", help="A finished run or sweep.")]) -> None:
    """Write report.html again."""
    seqrec.write_report(run)


@commands.taking(REPRODUCE)
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="ufrec|s2pnm", help="The paper.")],
    data: Annotated[str, typer.Option(metavar="FOLDER", help="The folder that holds the data sets.")],
    out: Out,
    **options: Any,
) -> None:
    """Rerun a paper's experiments, beside its figures.

    Repeat a stopped command to resume it.
    """
    if seqrec.reproduce(paper, data, out, **options).failures:
        raise typer.Exit(1)
