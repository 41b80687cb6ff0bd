"""The command line. Each command is one call of the Python API."""

import logging
import os
import sys

import typer

from seqrec import console, scratch
from seqrec.cli import data, judging, lists, production, training
from seqrec.cli.flags import Program
from seqrec.errors import SeqrecError

app = typer.Typer(
    cls=Program,
    help="Train sequential recommenders: a raw event log in, metrics and top-k lists out.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (training, data, judging, lists, production):
    app.add_typer(module.commands)
app.add_typer(production.cluster, name="cluster", rich_help_panel=production.commands.heading)


def main() -> None:
    # Idle OpenMP threads spin for milliseconds by default, which starves the working ones on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    logger = logging.getLogger("seqrec")
    logger.handlers = [console.MessageHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    scratch.sweep()
    try:
        app(prog_name="seqrec")
    except (SeqrecError, OSError) as error:
        console.messages.print(f"Error: {console.printable(str(error))}", style="red")
        sys.exit(2)
