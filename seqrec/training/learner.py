"""One training step: a global batch in, updated weights out."""

import numpy as np
import torch
from torch import nn

from seqrec.config import Config
from seqrec.data.windows import Windows
from seqrec.devices import matmul_dtype
from seqrec.models.base import Model
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.negatives import Sampler
from seqrec.runtime import Runtime
from seqrec.training.averaging import Average
from seqrec.training.optimizer import DenseAdamW, SparseAdamW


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
        parts = [term.total * (term.weight / max(term.count, 1)) for term in terms.values() if term.weight]
        return torch.stack(parts).sum(), terms


class Learner(nn.Module):
    """Its `state_dict` is every tensor that training needs to continue."""

    def __init__(self, config: Config, counts: np.ndarray, runtime: Runtime) -> None:
        super().__init__()
        self.config, self.runtime = config, runtime
        self.dtype = matmul_dtype(config.train.precision, runtime.device)
        torch.manual_seed(config.seed)
        model = config.model.build(torch.tensor(counts))
        self.network = Network(model, config.objectives.build(model.items.weight.shape[1])).to(runtime.device)
        model.items.sparse = config.train.sampled(len(counts))
        self.sampler = Sampler(counts, config.train.negatives) if model.items.sparse else None
        sparse = [model.items.weight] if model.items.sparse else []
        dense = [
            weight for weight in self.network.parameters() if all(weight is not table for table in sparse)
        ]
        self.synchronised = runtime.wrap(self.network, sparse).__call__
        self.dense_optimizer = DenseAdamW(dense, config.train)
        self.sparse_optimizers = nn.ModuleList(SparseAdamW(table, config.train, runtime) for table in sparse)
        self.average = Average(model, config.train.average)

    def backward(self, batch: Windows, number: int) -> dict[str, Term]:
        """Find the gradient of step `number`, counted from 1."""
        rank, world, device = self.runtime.rank, self.runtime.world, self.runtime.device
        sample = self.sampler.draw(seed=(self.config.seed, 0, number)) if self.sampler else None
        # On a CPU only the catalogue's products are large enough to gain from bf16.
        with torch.autocast("cuda", torch.bfloat16, device.type == "cuda" and self.dtype == torch.bfloat16):
            loss, terms = self.synchronised(Step(self.network.model, batch, rank, world, self.dtype, sample))
        (loss * world).backward()  # gradients are averaged over the workers, but their parts must add up
        return terms

    def step(self, batch: Windows, number: int) -> dict[str, Term]:
        terms = self.backward(batch, number)
        for optimizer in (self.dense_optimizer, *self.sparse_optimizers):
            optimizer.step(number)
        self.average.update(self.network.model, number)
        return terms
