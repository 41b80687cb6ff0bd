"""Commands that judge finished runs."""

from typing import Annotated, Literal

import typer

import seqrec
from seqrec import console
from seqrec.cli.options import given

commands = typer.Typer()


@commands.command()
def compare(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="BASELINE RUN...", help="Runs or sweeps. The first is the baseline."),
    ],
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. By default ndcg@10, or rmse.")
    ] = None,
    scope: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="all or unseen; frozen or rolling. By default, as the baseline is served."
        ),
    ] = None,
    part: Annotated[Literal["test", "validation"] | None, typer.Option(help="By default, test.")] = None,
    alpha: Annotated[float | None, typer.Option(help="The significance level. By default 0.05.")] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Score the models on this dataset.")
    ] = None,
    require_better: Annotated[
        bool,
        typer.Option("--require-better", help="Exit with 1 unless all beat the baseline significantly."),
    ] = False,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Also write .parquet or .csv.")] = None,
) -> None:
    """Test whether runs really differ from the first. Runs that differ only in seed are one system."""
    from seqrec.inference.output import write_tables

    options = given({"metrics": metric, "scopes": scope, "part": part, "alpha": alpha})
    found = seqrec.compare(*runs, dataset=dataset, **options)
    if out is not None:
        write_tables([found.table], out)
    console.show_comparison(found.rows, found.users, found.options.part, found.options.alpha)
    console.results.print(console.printable(found.summary), soft_wrap=True)
    for note in found.notes:
        console.messages.print(console.printable(note))
    if require_better and not found.better:
        raise typer.Exit(1)


@commands.command()
def report(run: Annotated[str, typer.Argument(metavar="RUN", help="A finished run or sweep.")]) -> None:
    """Write report.html again."""
    seqrec.write_report(run)
