"""Commands that keep a published model up to date."""

from typing import Annotated, Any, Literal

import typer

import seqrec
from seqrec import console
from seqrec.cli.data import prepare_options
from seqrec.cli.options import given, taking
from seqrec.cli.training import Job, Log, model_options, output_options, placement_options, show_round

commands = typer.Typer()


@commands.command()
@taking(output_options, prepare_options, model_options, placement_options)
def retrain(
    log: Log = None,
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="Where models are published.")] = None,
    job: Job = None,
    warm: Annotated[
        bool | None, typer.Option(help="Start from the published model. That is the default.")
    ] = None,
    gate: Annotated[
        Literal["better", "significant"] | None,
        typer.Option(help="Publish on a higher mean (default), or only on a significant gain."),
    ] = None,
    keep: Annotated[
        int | None, typer.Option(help="Published versions to keep. By default as last time, or 5.")
    ] = None,
    **options: Any,
) -> None:
    """Train on a log that has grown, and publish the model if it is better. Exit status 3: clearly worse."""
    show_round(
        seqrec.retrain(log, out, job=job, **given(options | {"warm": warm, "gate": gate, "keep": keep}))
    )


@commands.command()
def rollback(
    published: Annotated[str, typer.Argument(metavar="FOLDER", help="The --out of `retrain`.")],
    to: Annotated[str | None, typer.Option(metavar="VERSION", help="Its number or name.")] = None,
) -> None:
    """Serve the version that the current one replaced, or any other that is kept."""
    console.messages.print(console.printable(f"Serving {seqrec.rollback(published, to).path}"))
