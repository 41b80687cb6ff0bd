"""What the contrastive methods share: InfoNCE between two views, and between each view and its intent.

An intent is a cluster of the training states. Every worker computes these small losses whole, from all
workers' views, so they do not depend on the number of workers.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch.nn import functional as F

from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.config import ObjectiveConfig
from seqrec.settings import Settings

POINTS_PER_CLUSTER = 20
ITERATIONS = 10
MARGIN = 0.2
MIXED_WEIGHT = 0.1


class Hardness(Settings):
    """FENRec's enduring hard negatives."""

    from_epoch: PositiveInt = 5
    """The first epoch with hard negatives."""
    mix: float = Field(0.4, ge=0, le=1)
    """μ, the anchor's share in a mixed negative."""
    softness: PositiveFloat = 8.0
    """τ in tanh(x / τ), the factor by which a negative's similarity x is weighed."""
    noise: NonNegativeFloat = 2.0
    """Gaussian negatives for each pair of views."""


class ContrastConfig(ObjectiveConfig):
    weight: NonNegativeFloat = 0.1
    """The weight of the contrast between the views."""
    intent: NonNegativeFloat = 0.0
    """The weight of the contrast between each view and its intent."""
    clusters: PositiveInt = 256
    """The number of intents."""
    anchors: PositiveInt = 128
    """The most examples of a global batch that get two views."""
    temperature: PositiveFloat = 1.0
    """Divides the similarities in InfoNCE."""
    hard: Hardness | None = None
    """FENRec's hard negatives; `{}` turns them on."""


@dataclass(frozen=True)
class Views:
    """Of the anchors of the whole global batch."""

    pair: tuple[torch.Tensor, torch.Tensor]
    alike: np.ndarray
    """(n, n) Which anchors are no negatives of each other."""
    subjects: tuple[torch.Tensor, torch.Tensor]
    """What decides each view's intent."""


class Contrast(Objective):
    centroids: torch.Tensor

    def __init__(self, config: ContrastConfig, model: Model) -> None:
        super().__init__()
        self.contrast = config
        self.register_buffer("centroids", torch.zeros(config.clusters if config.intent else 0, model.width))

    @abstractmethod
    def views(self, step: Step) -> Views: ...

    @abstractmethod
    def subjects(self, step: Step) -> torch.Tensor:
        """This worker's states of the kind that is clustered."""

    def begin_epoch(self, steps: Iterator[Step]) -> None:
        if not self.contrast.intent:
            return
        found: list[torch.Tensor] = []
        for step in steps:
            found.append(step.gather(self.subjects(step)))
            if sum(map(len, found)) >= POINTS_PER_CLUSTER * len(self.centroids):
                break
        if found:
            centroids = k_means(torch.cat(found), len(self.centroids), step.random("clusters"))
            self.centroids.copy_(step.gather(centroids[: 0 if step.rank else None]))  # the first worker's

    def forward(self, step: Step) -> dict[str, Term]:
        config, views = self.contrast, self.views(step)
        count, alike = 2 * len(views.alike), upload(views.alike, step.device, bool)
        with torch.autocast("cuda", enabled=False):
            terms = {config.kind: Term(self._loss(step, *views.pair, alike), count, config.weight)}
            if config.intent:
                losses = []
                for view, subject in zip(views.pair, views.subjects, strict=True):
                    intents = _nearest(subject.detach(), self.centroids)
                    wanted = F.normalize(self.centroids[intents], dim=1)
                    losses.append(self._loss(step, view, wanted, intents[:, None] == intents))
                terms[f"{config.kind}_intent"] = Term(losses[0] + losses[1], 2 * count, config.intent)
        return terms

    def _loss(
        self, step: Step, first: torch.Tensor, second: torch.Tensor, alike: torch.Tensor
    ) -> torch.Tensor:
        hard, noise = self.contrast.hard, None
        if hard and step.epoch >= hard.from_epoch:
            shape = int(hard.noise * len(first)), first.shape[1]
            noise = upload(step.random("noise").standard_normal(shape, np.float32), step.device, np.float32)
        loss = info_nce(
            first, second, alike, self.contrast.temperature, None if noise is None else hard, noise
        )
        # A worker's gradient is that of its own views, but all have the same value, which counts once.
        return loss - loss.detach() * (1 - 1 / step.world)


def info_nce(
    first: torch.Tensor,
    second: torch.Tensor,
    alike: torch.Tensor,
    temperature: float,
    hard: Hardness | None = None,
    noise: torch.Tensor | None = None,
) -> torch.Tensor:
    """Summed over the 2n views: each should be nearer to its twin than to the views of unlike anchors."""
    views, hidden = torch.cat([first, second]), alike.repeat(2, 2)
    products, positive = views @ views.T / temperature, (first * second).sum(1).repeat(2) / temperature
    if hard is None or noise is None:
        negatives = products.masked_fill(hidden, -1e30)
    else:

        def sharpened(x: torch.Tensor, margin: float = MARGIN) -> torch.Tensor:
            return x * ((x / hard.softness).tanh() + margin)

        mixed = sharpened(_mixed_products(views, hard.mix) / temperature) + np.log(MIXED_WEIGHT)
        parts = [part.masked_fill(hidden, -1e30) for part in (sharpened(products), mixed)]
        negatives = torch.cat([*parts, sharpened(views @ noise.T / temperature)], 1)
        positive = sharpened(positive, 0)
    return -torch.cat([positive[:, None], negatives], 1).log_softmax(1)[:, 0].sum()


def _mixed_products(views: torch.Tensor, mix: float) -> torch.Tensor:
    """a·m for each anchor a and view v, where m is a constant as long as v, turned from v towards a."""
    units = F.normalize(views.detach(), dim=1)
    along = views @ units.T
    with torch.no_grad():
        lengths = ((1 - mix) ** 2 + mix**2 + 2 * mix * (1 - mix) * (units @ units.T)).clamp(min=1e-12).sqrt()
        scales = views.norm(dim=1) / lengths
    return ((1 - mix) * along + mix * (views * units).sum(1, keepdim=True)) * scales


def k_means(points: torch.Tensor, clusters: int, rng: np.random.Generator) -> torch.Tensor:
    """Lloyd's iterations from random points. With fewer points than clusters, some clusters are twins."""
    centroids = points[upload(np.resize(rng.permutation(len(points)), clusters), points.device)]
    for _ in range(ITERATIONS):
        nearest = _nearest(points, centroids)
        sizes = torch.bincount(nearest, minlength=clusters)[:, None]
        centroids = torch.where(
            sizes > 0, torch.zeros_like(centroids).index_add_(0, nearest, points) / sizes, centroids
        )
    return centroids


def _nearest(points: torch.Tensor, centroids: torch.Tensor) -> torch.Tensor:
    return torch.addmm(centroids.square().sum(1), points, centroids.T, alpha=-2).argmin(1)
