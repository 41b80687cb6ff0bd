"""How a log is read and prepared."""

from typing import Literal

from pydantic import ConfigDict, Field

from seqrec.settings import Settings


class LogOptions(Settings):
    """The column of each role: its name, or its number counted from 1. None recognises it by name."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    user: str | None = None
    item: str | None = None
    time: str | None = None
    rating: str | None = None
    familiar: dict[str, str] = Field(default_factory=dict)
    """The columns of a model's training log. Where this log has them, they are the usual ones."""
    ids_only: bool = False
    """Whether to leave times and ratings unread."""


class PrepareOptions(LogOptions):
    min_user_events: int = Field(default=1, ge=1)
    min_item_events: int = Field(default=1, ge=1)
    split: Literal["leave-one-out", "time", "user-fraction"] | None = None
    """None is `time` for a log with times, and otherwise `leave-one-out`."""
