"""How a grid is searched."""

import re
from typing import Annotated, Any, Literal

from pydantic import PositiveFloat, PositiveInt, field_validator

from seqrec.options import Flag, Options


class SearchOptions(Options):
    """Searching a grid."""

    grid: Annotated[Any, Flag("NAME|FILE", path=True, structured=True)] = None
    """The settings to try: ufrec, s2pnm, or a YAML file of settings and their values."""
    search: Literal["grid", "asha"] = "grid"
    """Train every point fully, or stop the weak ones early."""
    seeds: PositiveInt | None = None
    """Judge each point by the mean of this many seeds."""
    time_budget: Annotated[PositiveFloat | None, Flag("TIME")] = None
    """End the search after this long: seconds, or such as 90m or 2h."""
    concurrent_trials: PositiveInt | None = None
    """The most trials at a time. By default, as many as fit."""

    @field_validator("time_budget", mode="before")
    @classmethod
    def _seconds(cls, given: Any) -> Any:
        timed = re.fullmatch(r"(\d+\.?\d*) *([smh])", given) if isinstance(given, str) else None
        return float(timed[1]) * {"s": 1, "m": 60, "h": 3600}[timed[2]] if timed else given
