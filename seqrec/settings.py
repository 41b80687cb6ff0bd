"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from seqrec.errors import SeqrecError


class Settings(BaseModel):
    """Immutable, typed settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user gave, with one message that names each bad key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = (described(problem, ".".join(map(str, problem["loc"]))) for problem in error.errors())
            raise SeqrecError("; ".join(problems)) from None


def described(problem: ErrorDetails, key: str) -> str:
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        return f"unknown setting {key!r}; docs/reference.md lists the keys"
    if isinstance(problem["input"], dict):  # a group of settings is at fault, not one value
        return f"{key or 'settings'}: {cause}"
    return f"bad value for {key!r}: {cause} (got {problem['input']!r})"


def flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    found = {}
    for key, value in values.items():
        found.update(flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value})
    return found
