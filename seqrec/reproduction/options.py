"""Which part of a paper is reproduced, and how."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from seqrec.settings import Names, Settings, listed

SEEDS = 3
MAX_SEEDS = 100

Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], BeforeValidator(listed)]


class ReproduceOptions(Settings):
    """An empty list stands for all."""

    studies: Names = Field(default_factory=list)
    datasets: Names = Field(default_factory=list)
    models: Names = Field(default_factory=list)
    seeds: int | None = Field(None, ge=1, le=MAX_SEEDS)
    """How many, from 0."""
    seed: Seeds = Field(default_factory=list, max_length=MAX_SEEDS)
    """Which."""
    settings: dict[str, Any] = Field(default_factory=dict)
    plan: bool = False
    train: bool = True
    concurrent_runs: PositiveInt | None = None

    @property
    def chosen_seeds(self) -> list[int]:
        return sorted(set(self.seed)) or list(range(self.seeds or SEEDS))

    @model_validator(mode="after")
    def _nothing_is_said_twice(self) -> Self:
        if self.seed and self.seeds:
            raise ValueError("give --seeds for how many, or --seed for which, but not both")
        if fixed := self.settings.keys() & {"seed", "task", "recipe"}:
            raise ValueError(f"--set cannot change the {min(fixed)}; choose with --seed, --study and --model")
        return self
