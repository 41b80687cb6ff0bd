"""Which part of a paper is reproduced, and how."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from seqrec.options import Changes, Flag, Options, Words, words

SEEDS = 3
MAX_SEEDS = 100

Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], BeforeValidator(words)]


class ReproduceOptions(Options):
    """What is reproduced."""

    studies: Annotated[Words, Flag("NAMES", "--study", repeated=True)] = Field(default_factory=list)
    """Such as comparison, ablation, parameters or lengths. By default, all."""
    datasets: Annotated[Words, Flag("NAMES", "--dataset", repeated=True)] = Field(default_factory=list)
    """Such as office,beauty. By default, all."""
    models: Annotated[Words, Flag("NAMES", "--model", repeated=True)] = Field(default_factory=list)
    """Recipes, such as ufrec,duorec. By default, all."""
    seeds: int | None = Field(None, ge=1, le=MAX_SEEDS)
    """How many seeds, from 0. By default 3."""
    seed: Annotated[Seeds, Flag("SEEDS", repeated=True)] = Field(default_factory=list, max_length=MAX_SEEDS)
    """Which seeds, such as 1,2."""
    settings: Changes = Field(default_factory=dict)
    """For a trial, change a setting in every recipe that has it."""
    plan: bool = False
    """Only print the runs and their cost."""
    train: bool = True
    """Make the missing runs, or only show the finished ones."""
    concurrent_runs: PositiveInt | None = None
    """On Ray, the most runs at a time. By default, as many as fit."""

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
