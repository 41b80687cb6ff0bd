"""What a caller asks of the server or an export. Times are in ISO 8601 or Unix time."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from seqrec.inference.options import DEFAULT_K, Moment
from seqrec.inference.typed import IdText, Typed, TypedEvents


def _values(given: object) -> list[object]:
    """One value of an attribute, or several."""
    several = given if isinstance(given, list) else [given]
    return [str(value) if isinstance(value, bool | float) else value for value in several]


Ids = Annotated[list[IdText], Field(fail_fast=True)]
Where = dict[IdText, Annotated[Ids, BeforeValidator(_values)]]


class Request(Typed):
    k: PositiveInt = DEFAULT_K
    deny: Ids | None = None


class Visit(Request, TypedEvents):
    user: IdText | None = None
    seen: Literal["keep", "drop"] | None = None
    at: Moment | None = None

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if self.history is None and self.user is None:
            raise ValueError("give a history, which is a list of item ids and may be empty, or a user")
        return self


class Filters(Request):
    allow: Ids | None = None
    where: Where | None = None
    where_not: Where | None = None


class Recommend(Visit, Filters):
    exact: bool = False


class Similar(Filters):
    item: IdText
