"""Train sequential recommenders on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqrec.errors import SeqrecError
from seqrec.version import __version__

if TYPE_CHECKING:
    from seqrec.api.check_cluster import check_cluster
    from seqrec.api.compare import compare
    from seqrec.api.evaluate import evaluate
    from seqrec.api.export import export, load_export
    from seqrec.api.fit import fit
    from seqrec.api.prepare import prepare, prepare_public
    from seqrec.api.recommend import load, recommend
    from seqrec.api.report import write_report
    from seqrec.api.reproduce import reproduce
    from seqrec.api.retraining import retrain, rollback
    from seqrec.api.run import run
    from seqrec.api.serve import serve
    from seqrec.api.train import train
    from seqrec.api.tune import tune

__all__ = [
    "SeqrecError",
    "__version__",
    "check_cluster",
    "compare",
    "evaluate",
    "export",
    "fit",
    "load",
    "load_export",
    "prepare",
    "prepare_public",
    "recommend",
    "reproduce",
    "retrain",
    "rollback",
    "run",
    "serve",
    "train",
    "tune",
    "write_report",
]

_BESIDE = {
    "load": "recommend",
    "load_export": "export",
    "prepare_public": "prepare",
    "retrain": "retraining",
    "rollback": "retraining",
    "write_report": "report",
}
"""The modules of the functions that do not have one of their own name."""


def __getattr__(name: str) -> Any:
    """Import each function on first use, so that none waits for the libraries of another."""
    if name in __all__:
        return getattr(import_module(f"seqrec.api.{_BESIDE.get(name, name)}"), name)
    raise AttributeError(f"module 'seqrec' has no attribute {name!r}")
