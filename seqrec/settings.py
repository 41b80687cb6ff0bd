"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from seqrec.errors import SeqrecError


def listed(given: Any) -> list[str]:
    """A value or a list, in which a text may hold several with commas between them. Each counts once."""
    values = given if isinstance(given, list | tuple | range | set) else [] if given is None else [given]
    return list(dict.fromkeys(part.strip().lower() for value in values for part in str(value).split(",")))


Names = Annotated[list[str], BeforeValidator(listed)]


class Settings(BaseModel):
    """Immutable, typed settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def take(cls, options: dict[str, Any]) -> Self:
        """From those of `options` that are its own, which are removed."""
        return cls.parse({key: options.pop(key) for key in cls.model_fields if key in options})

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user gave, with one message that names each bad key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                key = ".".join(map(str, problem["loc"]))
                if problem["type"] == "extra_forbidden":
                    problems.append(f"unknown setting {key!r}; docs/configuration.md lists the keys")
                elif isinstance(problem["input"], dict):  # a group of settings is at fault, not one value
                    problems.append(f"{key or 'settings'}: {problem['msg'].removeprefix('Value error, ')}")
                else:
                    problems.append(f"bad value for {key!r}: {problem['msg']} (got {problem['input']!r})")
            raise SeqrecError("; ".join(problems)) from None


def flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    found = {}
    for key, value in values.items():
        found.update(flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value})
    return found
