"""What every model's settings declare."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, PositiveInt, SerializeAsAny, model_validator

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import Histories
from seqrec.models.base import Model
from seqrec.models.layers.text import TextTable
from seqrec.registry import Need, Part


class ModelConfig(Part):
    """A subclass that gives `kind` a default can be named in a recipe."""

    kind: str
    text: str | None = None
    """Item text to use: "auto", "vectors", or the name or folder of a sentence-transformers model."""

    learns: ClassVar[bool] = True
    """Whether gradients train it. If not, it takes no objectives, and `Model.prime` is all its fitting."""
    seeded: ClassVar[bool] = True
    """Whether the seed has a say in what it learns."""
    sequential: ClassVar[bool] = True
    """Whether it can only learn from events that follow another."""
    dot_product: ClassVar[bool] = True
    """Whether scores are dot products of states and item vectors, as a softmax over the catalogue needs."""
    factors: ClassVar[bool] = False
    """Whether it has BiasedMF's user and item tables."""
    reads_item_ratings: ClassVar[bool] = False
    """Whether an item's vector sums up all of its training ratings, a target's among them."""
    shape: ClassVar[tuple[str, ...]] = ("dim", "text")
    """The settings that a pretraining stage of this kind takes from the main model."""
    own_text: ClassVar[bool] = False
    """Whether it has a use of its own for item text. If not, text is added to its item table."""

    @property
    def needs(self) -> set[Need]:
        return set() if self.text is None else {"text"}

    @abstractmethod
    def build(self, facts: Facts) -> Model: ...

    def assemble(self, facts: Facts) -> Model:
        """What `build` gives, with item text added if it is asked for."""
        model = self.build(facts)
        if self.text is not None and not self.own_text:
            model.items = TextTable(model.items, facts)
        return model

    def fresh(self, facts: Facts) -> Model:
        """The model as training starts it. One that is loaded is only assembled."""
        return self.assemble(facts)

    @model_validator(mode="after")
    def _text_can_be_learned_from(self) -> Self:
        if self.text is not None and not (self.text and self.learns):
            raise ValueError("text must name a text model, and is only for models that gradients train")
        return self


class HeadsConfig(ModelConfig):
    """Of a model with multi-head attention."""

    dim: PositiveInt = 64
    """The width of states and item vectors."""
    heads: PositiveInt = 2
    """Attention heads. They must divide `dim`."""

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")
        return self


class TimedConfig(ModelConfig):
    """Of a model that reads the time between events."""

    times: Literal["past", "query", "none"] = "past"
    """Time is counted back from a prefix's last event, or from the event to be predicted, or ignored."""

    @property
    def needs(self) -> set[Need]:
        return super().needs | (set() if self.times == "none" else {"times"})

    def event_times(self, histories: Histories) -> np.ndarray:
        return histories.times * (self.times != "none")

    def query_times(self, batch: Batch) -> np.ndarray:
        """The moment from which each prefix looks back."""
        if self.times == "query" and batch.query_times is not None:
            return batch.query_times
        return np.append(self.event_times(batch.histories), 0)[batch.ends - 1]


def _of_its_kind(values: Any) -> ModelConfig:
    if isinstance(values, ModelConfig):
        return values
    if not isinstance(values, dict) or "kind" not in values:
        raise ValueError("its kind is missing; give it, or name a recipe with `extends`")
    return ModelConfig.named(values["kind"]).model_validate(values)


AnyModel = Annotated[SerializeAsAny[ModelConfig], BeforeValidator(_of_its_kind)]
