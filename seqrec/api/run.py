"""From a log to recommendations, in one call."""

from typing import Any

from seqrec.api.jobs import gathered
from seqrec.api.options import RETRAIN, RUN
from seqrec.api.parent import Parent
from seqrec.api.plan import Plan
from seqrec.api.prepare import prepare_for
from seqrec.api.recommend import load
from seqrec.api.retraining import retrain
from seqrec.api.train import config_of, train_run
from seqrec.api.tune import grid_of, searched
from seqrec.artifacts.run_folder import DATASET, SWEEP, claimed
from seqrec.inference.run import Run
from seqrec.options import keywords, refuse_unknown
from seqrec.storage import PathLike


@keywords(RUN, unlisted=RETRAIN)
def run(log: Any = None, out: PathLike | None = None, *, job: PathLike | None = None, **options: Any) -> Run:
    """Prepare, train, evaluate and write every user's top `k`, with `seen` items kept or dropped.

    With a `grid` it tunes first, and the winner is the run. After a refit, the metrics stay those of the
    model that never saw the held-out events. A `job` file supplies any argument that is not given here; one
    that says `command: retrain` makes a round, and the published run is returned.
    """
    log, folder, options = gathered(log, out, job, options)
    if "command" in options:
        return load(retrain(log, folder, **options).served)
    refuse_unknown(options, RUN, "run")
    plan = Plan.parse(options)
    own, where, search = plan.own, plan.where, plan.search
    parent = None if own.from_run is None else Parent.open(own.from_run, folder)
    grid = None if search.grid is None else grid_of(search.grid, own.model, plan.settings, search)
    config = None if grid else config_of(own.model, plan.settings, parent)

    trained = grid.points[0].config if grid else config
    task, earlier = trained.task if trained else own.task, parent.run.bundle.description if parent else None

    with claimed(folder, config) as lease:
        dataset = prepare_for(task, earlier, log, folder / DATASET, plan.preparing | where.given())
        if grid:
            with searched(grid, dataset, folder / SWEEP, lease, search, where) as winner:
                finished = train_run(winner.config, dataset, lease, where, own.refit, winner.folder)
        elif config:
            finished = train_run(config, dataset, lease, where, own.refit, parent=parent)
        plan.finish(finished)
    return finished
