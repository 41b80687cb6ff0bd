"""The steps that the command line and the Python API both call.

DuckDB, torch and Ray are imported by the steps that use them, so the others start without them.
"""

from seqrec.api.clusters import check_cluster
from seqrec.api.finished import evaluate, load, recommend
from seqrec.api.fitting import fit
from seqrec.api.judging import compare, write_report
from seqrec.api.online import export, load_export, serve
from seqrec.api.preparing import prepare, prepare_public
from seqrec.api.reproducing import reproduce
from seqrec.api.retraining import retrain, rollback
from seqrec.api.running import run
from seqrec.api.training import train, tune

__all__ = [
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
