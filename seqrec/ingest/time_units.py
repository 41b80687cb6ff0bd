"""The unit of times that are numbers, and from it microseconds since 1970."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from seqrec.errors import SeqrecError
from seqrec.ingest.readers.source import Source

Unit = Callable[[np.ndarray, np.ndarray | int], np.ndarray]
"""From a `moment` and its `fraction`, as times.py has them, to microseconds."""

# Numbers are in the first unit that puts them all before the year 5138. Each has its digits after a second.
_UNITS = [
    (1e11, "seconds", 0),
    (1e14, "milliseconds", 3),
    (1e17, "microseconds", 6),
    (1e19, "nanoseconds", 9),
]
_MONTH_DAYS = [100 * month + day for month in range(1, 13) for day in range(1, 32)]
_SPREADSHEET_1970 = 25_569

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Magnitudes:
    """What tells the unit. Those of two stretches of a log add up."""

    largest: int = 0
    like_seconds: str | None = None
    """The place of the first time that is a recent date if it is in seconds."""
    between: bool = False
    """Whether any is too large for that, and too small for a recent date in milliseconds."""
    days: bool = True
    """Whether all are a spreadsheet's numbers for the days from 1995 to 2050."""
    compact: bool = True
    """Whether all are dates such as 20240131."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            max(self.largest, other.largest),
            self.like_seconds or other.like_seconds,
            self.between or other.between,
            self.days and other.days,
            self.compact and other.compact,
        )

    @classmethod
    def of(cls, moments: np.ndarray, kept: np.ndarray, rows: pa.Table, source: Source) -> Self:
        if not len(moments := moments[kept]):
            return cls()
        sizes, low, high = np.abs(moments), moments.min(), moments.max()
        seconds = (sizes >= 5 * 10**8) & (sizes <= 4 * 10**9)
        return cls(
            int(sizes.max()),
            source.place(rows, np.flatnonzero(kept)[seconds.argmax()]) if seconds.any() else None,
            ((sizes > 4 * 10**9) & (sizes <= 5 * 10**11)).any(),
            34_700 <= low <= high <= 55_153,
            1900_00_00 < low <= high < 2100_00_00 and bool(np.isin(moments % 10_000, _MONTH_DAYS).all()),
        )

    def unit(self) -> Unit:
        if self.like_seconds and self.largest > 5e11 and not self.between:
            raise SeqrecError(
                f"{self.like_seconds}: this time is in seconds but others are finer; use one unit"
            )
        if self.days or self.compact:
            logger.info("Times are read as %s", "a spreadsheet's day numbers" if self.days else "YYYYMMDD")
            return _from_days if self.days else _from_compact
        name, digits = next((name, digits) for limit, name, digits in _UNITS if self.largest < limit)
        if self.largest < 1e8:
            logger.warning(
                "The times are too small to be dates: they order the events, but their unit is unknown"
            )
        else:
            logger.info("Times are read as %s since 1970", name)
        return partial(_from_epoch, digits)


def _from_epoch(digits: int, moments: np.ndarray, fractions: np.ndarray | int) -> np.ndarray:
    if digits >= 6:
        return np.sign(moments) * (np.abs(moments) // 10 ** (digits - 6))
    part = 10 ** (12 + digits)
    return moments * 10 ** (6 - digits) + np.sign(fractions) * ((np.abs(fractions) + part // 2) // part)


def _from_days(moments: np.ndarray, fractions: np.ndarray | int) -> np.ndarray:
    """To the second, as a spreadsheet writes too few digits for more."""
    return np.rint((moments - _SPREADSHEET_1970 + fractions / 1e18) * 86_400).astype(np.int64) * 10**6


def _from_compact(moments: np.ndarray, _fractions: np.ndarray | int) -> np.ndarray:
    months = ((moments // 10_000 - 1970) * 12 + moments // 100 % 100 - 1).astype("datetime64[M]")
    return (months + (moments % 100 - 1).astype("timedelta64[D]")).astype("datetime64[us]").astype(np.int64)


NANOSECONDS: Unit = partial(_from_epoch, 9)
