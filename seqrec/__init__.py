"""Train sequential recommenders on Ray."""

from typing import TYPE_CHECKING, Any

from seqrec.errors import SeqrecError
from seqrec.version import __version__

if TYPE_CHECKING:
    from seqrec.api import (
        check_cluster,
        compare,
        evaluate,
        export,
        fit,
        load,
        load_export,
        prepare,
        prepare_public,
        recommend,
        reproduce,
        retrain,
        rollback,
        run,
        serve,
        train,
        tune,
        write_report,
    )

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


def __getattr__(name: str) -> Any:
    """Import the steps on first use, so that `seqrec --help` answers at once."""
    if name in __all__:
        from seqrec import api

        return getattr(api, name)
    raise AttributeError(f"module 'seqrec' has no attribute {name!r}")
