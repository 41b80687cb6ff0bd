"""Commands that put a model online, and check the cluster that it is trained on."""

from typing import Annotated, Any

import typer

import seqrec
from seqrec import console
from seqrec.api.options import CHECK_CLUSTER, SERVE
from seqrec.cli.flags import Commands, Out, RunFolder
from seqrec.errors import SeqrecError

commands = Commands("Run in production")
cluster = Commands(help="Check cluster files.", no_args_is_help=True)


@commands.taking(SERVE)
def serve(
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run, or a folder that `retrain` publishes to.")
    ],
    **options: Any,
) -> None:
    """Answer requests for recommendations over HTTP, on Ray Serve."""
    seqrec.serve(run, **options)


@commands.taking()
def export(run: RunFolder, out: Out) -> None:
    """Write a run's model as ONNX, with its vocabulary."""
    seqrec.export(run, out)


@commands.taking()
def rollback(
    published: Annotated[str, typer.Argument(metavar="FOLDER", help="The --out of `retrain`.")],
    to: Annotated[str | None, typer.Option(metavar="VERSION", help="Its number or name.")] = None,
) -> None:
    """Serve the version that the current one replaced, or any other that is kept."""
    console.logger.info(f"Serving {seqrec.rollback(published, to).path}")


@cluster.taking(CHECK_CLUSTER)
def check(
    file: Annotated[str, typer.Argument(metavar="FILE", help="For `ray up`, or a RayCluster or RayJob.")],
    job: Annotated[str | None, typer.Option(metavar="FILE", help="A job file to fit on the cluster.")] = None,
    **options: Any,
) -> None:
    """Validate a cluster file offline, and say whether a job can ever be scheduled on it."""
    found = seqrec.check_cluster(file, job, **options)
    if found.head:
        rows = [
            {"node type": node_type.name, "most nodes": node_type.count}
            | {
                name: node_type.resources.get(name, "?" if node_type.name in found.unstated else 0)
                for name in ("CPU", "GPU")
            }
            for node_type in (found.head, *found.workers)
        ]
        console.show_rows(list(rows[0]), rows)
    for warning in found.warnings:
        console.logger.warning(f"Warning: {warning}")
    if found.problems:
        problems = "".join(f"\n- {problem}" for problem in found.problems)
        raise SeqrecError(f"{file} does not pass:{problems}\n{found.schedule}".rstrip())
    if not found.ok:
        raise SeqrecError(found.schedule)
    console.say(f"{file} is valid. {found.schedule}".rstrip())
