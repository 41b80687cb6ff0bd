"""From a log to recommendations, in one call."""

from typing import TYPE_CHECKING, Any

from seqrec.api.finished import load
from seqrec.api.plan import Plan, gathered
from seqrec.api.preparing import prepare
from seqrec.api.retraining import retrain
from seqrec.api.training import config_of, grid_of, searched, train_run
from seqrec.storage import PathLike

if TYPE_CHECKING:
    from seqrec.inference.run import Run


def run(
    log: Any = None, out: PathLike | None = None, *, job: PathLike | None = None, **options: Any
) -> "Run":
    """Prepare, train, evaluate and write every user's top `k`, with `seen` items kept or dropped.

    It takes the options of `prepare` and `train`; with a `grid`, those of `tune`, whose winner is then
    the run. Unless `refit` is False, the model that is served is then trained on all events; the metrics
    stay those of the model that never saw the held-out ones. A `job` file supplies any argument that
    is not given here; one that says `command: retrain` makes a round, and the published run is returned.
    """
    from seqrec.api.parent import Parent
    from seqrec.artifacts.run_folder import DATASET, SWEEP, claimed

    log, folder, options = gathered(log, out, job, options)
    if "command" in options:
        return load(retrain(log, folder, **options).served)
    plan = Plan.parse(options)
    own, where = plan.own, plan.where
    parent = None if own.from_run is None else Parent.open(own.from_run, folder)
    grid = None if own.grid is None else grid_of(own.grid, own.model, plan.settings, plan.search)
    config = None if grid else config_of(own.model, plan.settings, parent)

    with claimed(folder, config) as lease:
        dataset = prepare(log, folder / DATASET, **plan.preparing, **where.given())
        if grid:
            with searched(grid, dataset, folder / SWEEP, lease, plan.search, where) as winner:
                finished = train_run(winner.config, dataset, lease, where, own.refit, winner.folder)
        elif config:
            finished = train_run(config, dataset, lease, where, own.refit, parent=parent)
        plan.finish(finished)
    return finished
