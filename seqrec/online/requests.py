"""What a caller asks for, checked. Ids may be given as integers, and times in ISO 8601 or Unix time."""

from collections.abc import Mapping
from numbers import Integral
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, ValidationError, model_validator

from seqrec.data.log_options import Time
from seqrec.errors import SeqrecError
from seqrec.settings import Settings


def _text(value: object) -> object:
    return str(value) if type(value) is not str and isinstance(value, Integral) else value


Id = Annotated[str, BeforeValidator(_text)]
Ids = Annotated[list[Id], Field(fail_fast=True)]
Where = dict[str, Annotated[Ids, BeforeValidator(lambda value: value if type(value) is list else [value])]]


class Request(Settings):
    k: PositiveInt = 10
    deny: Ids | None = None

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """The message names the first fault only, and repeats no value, as a request can be long."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
        field, cause = ".".join(map(str, problem["loc"]))[:80], problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            raise SeqrecError(f"unknown field {field!r}; the fields are {', '.join(cls.model_fields)}")
        raise SeqrecError(f"bad value for {field!r}: {cause}" if field else cause)


class Visit(Request):
    """One history, oldest event first."""

    history: Ids | None = None
    times: Annotated[list[Time], Field(fail_fast=True)] | None = None
    ratings: Annotated[list[float | None], Field(fail_fast=True)] | None = None
    user: Id | None = None
    seen: Literal["keep", "drop"] | None = None
    at: Time | None = None

    @model_validator(mode="after")
    def _events_line_up(self) -> Self:
        if self.history is None and self.user is None:
            raise ValueError("give a history, which is a list of item ids and may be empty, or a user")
        for name, values in (("times", self.times), ("ratings", self.ratings)):
            if values is not None and len(values) != len(self.history or ()):
                raise ValueError(f"{name} must have one value for each item of the history")
        if self.times and self.times != sorted(self.times):
            raise ValueError("times must not decrease; give the history oldest first")
        return self


class Filters(Request):
    allow: Ids | None = None
    where: Where | None = None
    where_not: Where | None = None


class Recommend(Visit, Filters):
    exact: bool = False


class Similar(Filters):
    item: Id
