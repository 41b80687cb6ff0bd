"""One training step: a global batch in, updated weights out."""

from collections.abc import Iterator

import torch
from torch import nn

from seqrec.config import Stage
from seqrec.data.dataset import Dataset
from seqrec.data.epochs import Dealer, PrefixDealer, batches, pools
from seqrec.data.facts import Facts
from seqrec.data.windows import Windows
from seqrec.devices import matmul_dtype
from seqrec.models.base import Model, Table, Training
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.negatives import Sampler
from seqrec.runtime import Runtime
from seqrec.training.averaging import Average
from seqrec.training.optimizer import DenseAdamW, SparseAdamW

WARM_RATE, WARM_UP_STEPS = 0.3, 8
"""Trained weights are a smooth average. The whole rate, or a fresh Adam's first steps, would undo that."""
WARM_REPLAY = 20_000
"""A warm epoch with fewer of the older events forgets them, so a small log is replayed whole."""


class Network(nn.Module):
    """The model with its objectives: everything that has a gradient, for DDP to wrap."""

    def __init__(self, model: Model, objectives: dict[str, Objective]) -> None:
        super().__init__()
        self.model = model
        self.objectives = nn.ModuleDict(objectives)

    def forward(self, step: Step) -> tuple[torch.Tensor, dict[str, Term]]:
        """This worker's part of the global batch's loss, and the terms that it is made of."""
        terms = {
            name: term for objective in self.objectives.values() for name, term in objective(step).items()
        }
        # A loss of weight 0 stays in, so that its heads have a gradient.
        losses = [term for term in terms.values() if term.weight or term.total.requires_grad]
        parts = [term.total * (term.weight / max(term.count, 1)) for term in losses]
        return torch.stack(parts).sum(), terms


class Learner(nn.Module):
    """Its `state_dict` is every tensor that training needs to continue."""

    warm = False
    """Whether the first weights are those of an earlier run."""
    learned_until: int | None = None
    """The time of the last event that they have learned from, if epochs should favour later ones."""

    def __init__(
        self,
        stage: Stage,
        facts: Facts,
        seed: int,
        runtime: Runtime,
        start: Model | None = None,
        training: Training = lambda: iter(()),
    ) -> None:
        """The model is primed on `training`, and begins with those weights of `start` that it has too."""
        super().__init__()
        self.stage, self.facts, self.seed, self.runtime = stage, facts, seed, runtime
        self.dtype = matmul_dtype(stage.train.precision, runtime.device)
        torch.manual_seed(seed)
        model = stage.model.fresh(facts)
        model.prime(training)
        if start is not None:
            shapes = {name: weight.shape for name, weight in model.state_dict().items()}
            shared = {
                name: weight
                for name, weight in start.state_dict().items()
                if shapes.get(name) == weight.shape
            }
            model.load_state_dict(shared, strict=False)
        objectives = stage.objectives.build(model, facts)
        self.objectives = list(objectives.values())
        self.network = Network(model, objectives).to(runtime.device)
        tables = [
            table for table in model.modules() if isinstance(table, Table) and table.weight.requires_grad
        ]
        large = stage.train.sampled(len(model.items))
        for table in tables:
            table.sparse |= stage.train.sparse(len(model.items)) and len(table) == len(model.items)
        self.sampler = (
            Sampler(facts.counts, stage.train.negatives) if large and stage.objectives.softmax else None
        )
        sparse = [table.weight for table in tables if table.sparse]
        dense = [
            weight
            for weight in self.network.parameters()
            if weight.requires_grad and all(weight is not table for table in sparse)
        ]
        self.synchronised = runtime.wrap(self.network, sparse).__call__
        self.dense_optimizer = DenseAdamW(dense, stage.train, [table.weight for table in tables])
        self.sparse_optimizers = nn.ModuleList(SparseAdamW(table, stage.train, runtime) for table in sparse)
        self.average = Average(model, stage.train.average)

    def dealer(self, held_out_too: bool = False) -> Dealer:
        train, model = self.stage.train, self.network.model
        kind = PrefixDealer if train.batching == "prefixes" else Dealer
        context = int(train.context * model.window)
        replay = max(train.replay, WARM_REPLAY / max(int(self.facts.counts.sum()), WARM_REPLAY))
        return kind(
            model.window, context, train.batch_targets, train.batch_users, model.first_target, held_out_too,
            self.learned_until, replay, one_by_one=model.scale is not None,
        )  # fmt: skip

    def begin_epoch(self, epoch: int, dataset: Dataset, held_out_too: bool) -> None:
        """Called on every worker before an epoch's first step, but not on resuming within the epoch."""

        def steps() -> Iterator[Step]:
            dealt = self.dealer(held_out_too)(pools(dataset.shards, self.seed, epoch)[0])
            for number, batch in enumerate(batches(dealt)):
                yield self.view(batch, (self.seed, epoch, number), epoch)

        self.network.eval()
        with torch.no_grad():
            for objective in self.objectives:
                objective.begin_epoch(steps())
        self.network.train()

    def view(self, batch: Windows, seed: tuple[int, ...], epoch: int) -> Step:
        model, runtime = self.network.model, self.runtime
        return Step(
            model, batch, runtime.rank, runtime.world, self.facts.counts, seed,
            self.dtype, self.sampler, epoch, runtime.gather,
        )  # fmt: skip

    def backward(self, batch: Windows, number: int, epoch: int = 1) -> dict[str, Term]:
        """Find the gradient of step `number`, counted from 1."""
        world, device = self.runtime.world, self.runtime.device
        step = self.view(batch, (self.seed, 0, number), epoch)
        # On a CPU only the catalogue's products are large enough to gain from bf16.
        with torch.autocast("cuda", torch.bfloat16, device.type == "cuda" and self.dtype == torch.bfloat16):
            loss, terms = self.synchronised(step)
        (loss * world).backward()  # gradients are averaged over the workers, but their parts must add up
        return terms

    def step(self, batch: Windows, number: int, epoch: int = 1) -> dict[str, Term]:
        terms = self.backward(batch, number, epoch)
        share = WARM_RATE * min(number / WARM_UP_STEPS, 1) if self.warm else 1
        for optimizer in (self.dense_optimizer, *self.sparse_optimizers):
            optimizer.step(number, share * self.stage.train.rate(epoch))
        self.average.update(self.network.model, number)
        return terms
