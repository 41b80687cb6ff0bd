"""A recipe's stages, in turn. Each has its own checkpoint, so a finished one is only read back."""

import torch

from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.data.facts import Facts
from seqrec.runtime import Runtime
from seqrec.training.checkpoint import Position
from seqrec.training.journal import Archive, Journal
from seqrec.training.learner import Learner
from seqrec.training.loop import NEVER, Fitted, Pause, fit
from seqrec.training.models import training_of
from seqrec.training.warm import WarmStart


def fit_stages(
    config: Config,
    dataset: Dataset,
    facts: Facts,
    runtime: Runtime,
    archive: Archive,
    refit_epochs: list[int] | None = None,
    pause: Pause = NEVER,
    warm: WarmStart | None = None,
) -> list[Fitted]:
    """Fit on the training part; or, given each stage's number of epochs, from the start on all events.

    Only the last stage can be paused. The first takes its weights from `warm`.
    """
    training = training_of(dataset, held_out_too=refit_epochs is not None)
    if not config.learns:
        torch.manual_seed(config.seed)
        model = config.model.fresh(facts)
        model.prime(training)
        return [Fitted(model.to(runtime.device), Position())]
    verb, prefix = ("Refitting", "refit") if refit_epochs else ("Training", "stage")
    fitted: list[Fitted] = []
    for number, stage in enumerate(config.stages):
        start = fitted[-1].model if fitted else None
        if warm and not fitted:
            start = warm.model(config, dataset, facts, training, refit=refit_epochs is not None)
        learner = Learner(stage, facts, config.seed, runtime, start, training)
        del start  # it may be large
        if warm:
            learner.warm = True
            learner.learned_until = warm.learned_until(config, dataset, refit=refit_epochs is not None)
        name = config.recipe if stage is config else f"{stage.model.kind}, to start {config.recipe} from,"
        runtime.report(f"{verb} {name} {_conditions(learner)}")
        epochs = refit_epochs[number] if refit_epochs else None
        journal = Journal(archive, f"{prefix}-{number + 1}", runtime)
        fitted.append(fit(learner, dataset, journal, epochs, pause if stage is config else NEVER))
    return fitted


def _conditions(learner: Learner) -> str:
    runtime, objectives, items = learner.runtime, learner.stage.objectives, learner.network.model.items
    place = f"on {runtime.world} Ray worker(s)" if runtime.name == "ray" else "in this process"
    parts = [runtime.device.type, "bf16" if learner.dtype == torch.bfloat16 else "fp32"]
    if learner.sampler:
        parts.append(f"sampled softmax with {learner.sampler.size:,} draws from {len(items):,} items")
    elif objectives.softmax:
        parts.append(f"full softmax over {len(items):,} items")
    if items.sparse:
        parts.append("sparse item updates")
    return f"{place}: {', '.join(parts)}"
