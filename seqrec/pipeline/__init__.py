"""The steps that the command line and the Python API both call.

DuckDB, torch and Ray are imported by the steps that use them, so the others start without them.
"""

from seqrec.pipeline.cluster import check_cluster
from seqrec.pipeline.data import prepare, prepare_public
from seqrec.pipeline.finished import evaluate, load, recommend
from seqrec.pipeline.judging import compare, write_report
from seqrec.pipeline.online import export, load_export, serve
from seqrec.pipeline.quick import fit
from seqrec.pipeline.reproducing import reproduce
from seqrec.pipeline.retraining import retrain, rollback
from seqrec.pipeline.training import train, tune
from seqrec.pipeline.whole import run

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
