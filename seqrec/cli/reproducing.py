"""The command that reruns a paper."""

from typing import Annotated, Any

import typer

import seqrec
from seqrec.cli.options import Out, given, taking
from seqrec.cli.training import placement_options

commands = typer.Typer()


def subset_options(
    studies: Annotated[
        list[str] | None,
        typer.Option("--study", metavar="NAMES", help="Such as comparison, ablation, parameters or lengths."),
    ] = None,
    datasets: Annotated[
        list[str] | None, typer.Option("--dataset", metavar="NAMES", help="Such as office,beauty.")
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="NAMES", help="Recipes, such as ufrec,duorec.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="How many seeds, from 0. By default 3.")] = None,
    seed: Annotated[list[str] | None, typer.Option(metavar="SEEDS", help="Which seeds, such as 1,2.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="For a trial, change every recipe that has the key."),
    ] = None,
) -> None:
    """What is reproduced. By default, everything."""


@commands.command()
@taking(subset_options, placement_options)
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="ufrec|s2pnm")],
    data: Annotated[str, typer.Option(metavar="FOLDER", help="The folder that holds the data sets.")],
    out: Out,
    plan: Annotated[bool, typer.Option("--plan", help="Only print the runs and their cost.")] = False,
    train: Annotated[
        bool, typer.Option(help="Make the missing runs, or only show the finished ones.")
    ] = True,
    concurrent_runs: Annotated[int | None, typer.Option(help="On Ray. By default, as many as fit.")] = None,
    **options: Any,
) -> None:
    """Rerun a paper's experiments, beside its figures. Repeat a stopped command to resume it."""
    chosen = given(options | {"plan": plan, "train": train, "concurrent_runs": concurrent_runs})
    if seqrec.reproduce(paper, data, out, **chosen).failures:
        raise typer.Exit(1)
