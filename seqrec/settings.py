"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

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
            problems = []
            for problem in error.errors():
                key = _key(problem["loc"], values)
                if problem["type"] == "extra_forbidden":
                    problems.append(f"unknown setting {key!r}; docs/configuration.md lists the keys")
                elif problem["type"] == "union_tag_not_found":
                    problems.append(f"{key}.kind is missing; give it, or name a recipe with `extends`")
                elif isinstance(problem["input"], dict):  # a group of settings is at fault, not one value
                    problems.append(f"{key or 'settings'}: {problem['msg'].removeprefix('Value error, ')}")
                else:
                    problems.append(f"bad value for {key!r}: {problem['msg']} (got {problem['input']!r})")
            raise SeqrecError("; ".join(problems)) from None


def _key(location: tuple[int | str, ...], values: Any) -> str:
    """The dotted key as the user wrote it. pydantic puts a group's `kind` into the path as well."""
    names = []
    for name in location:
        if isinstance(values, Mapping) and name not in values and name == values.get("kind"):
            continue
        names.append(str(name))
        values = values.get(name) if isinstance(values, Mapping) else None
    return ".".join(names)
