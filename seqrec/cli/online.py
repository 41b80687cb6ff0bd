"""Commands that put a finished run online."""

from typing import Annotated

import typer

import seqrec
from seqrec.cli.options import Out, RunFolder, given

commands = typer.Typer()


@commands.command()
def export(run: RunFolder, out: Out) -> None:
    """Write a run's model as ONNX, with its vocabulary."""
    seqrec.export(run, out)


@commands.command()
def serve(
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run, or a folder that `retrain` publishes to.")
    ],
    host: Annotated[str | None, typer.Option(help="The address to listen on. By default 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="By default 8000; 0 takes a free one.")] = None,
    replicas: Annotated[int | None, typer.Option(help="Copies of the model, a core each.")] = None,
    max_batch: Annotated[int | None, typer.Option(help="The most requests scored together.")] = None,
    max_queue: Annotated[int | None, typer.Option(help="The most requests that may wait.")] = None,
    max_body: Annotated[int | None, typer.Option(help="The most bytes in a request.")] = None,
    max_history: Annotated[int | None, typer.Option(help="The most events in a request.")] = None,
    max_k: Annotated[int | None, typer.Option(help="The longest list.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds after which a request gets a 503.")] = None,
    poll: Annotated[float | None, typer.Option(help="Seconds between looks for a newer model.")] = None,
) -> None:
    """Answer requests for recommendations over HTTP, on Ray Serve."""
    seqrec.serve(**given(locals()))
