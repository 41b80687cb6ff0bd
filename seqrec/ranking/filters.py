"""Which items a list may offer.

A shop's filters are fixed while its catalogue changes, so an id or a value that no item has is no error.
It may be misspelt, though, so the caller is always told.
"""

import difflib
import itertools
import re
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from seqrec.errors import SeqrecError, listed
from seqrec.ranking.catalogue import Catalogue

Conditions = Mapping[str, str | int | Iterable[str | int]]
"""For some attributes, one value or several."""
LONGEST_NUMBER = 20
COMPARED_VALUES = 200
"""Only so many are searched for one like an unknown value, as a server does that for each request."""


class Allowed(NamedTuple):
    marks: np.ndarray | None = None
    """For each item, whether it passes all the filters; None if there are none."""
    warnings: tuple[str, ...] = ()


def allowed_items(
    catalogue: Catalogue,
    allow: list[str] | None,
    deny: list[str] | None,
    where: Conditions | None,
    where_not: Conditions | None,
) -> Allowed:
    if allow is None and not (deny or where or where_not):
        return Allowed()
    marks, warnings = np.ones(len(catalogue.ids), bool), list[str]()
    for ids, conditions, wanted in ((allow, where, True), (deny, where_not, False)):
        if ids is not None:
            marks &= _named(catalogue, ids, wanted, warnings) == wanted
        if not isinstance(conditions or {}, Mapping):
            raise SeqrecError('a filter on attributes is a mapping, such as {"genres": ["Comedy", "Drama"]}')
        for name, values in (conditions or {}).items():
            several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
            marks &= _having(catalogue, str(name), map(str, several), wanted, warnings) == wanted
    if not marks.any():
        warnings.append("No item that the model knows passes these filters, so the lists are empty")
    return Allowed(marks, tuple(warnings))


def _named(catalogue: Catalogue, ids: list[str], wanted: bool, warnings: list[str]) -> np.ndarray:
    marks, index_of = np.zeros(len(catalogue.ids), bool), catalogue.index_of
    if unknown := [item for item in ids if item not in index_of]:
        warnings.append(
            f"The model does not know {len(unknown):,} of the {len(ids):,} items of the "
            f"{'allow' if wanted else 'deny'} list ({listed(unknown, 5)}); {catalogue.example}"
        )
    alike = _kept_out_too(unknown, index_of, wanted, warnings)
    marks[[index_of[item] for item in ids + alike if item in index_of]] = True
    return marks


def _having(
    catalogue: Catalogue, name: str, values: Iterable[str], wanted: bool, warnings: list[str]
) -> np.ndarray:
    """The items with any of these values. An unknown name is refused, as no value of it could ever match."""
    fields, codes, owners = catalogue.tokens
    if not fields:
        raise SeqrecError("this model's items have no attributes; train it with --items FILE")
    if (known := fields.get(name.strip().casefold())) is None:
        raise SeqrecError(f"no item has the attribute {name!r}; there are {listed(sorted(fields))}")
    plain = [value.strip().casefold() for value in values]
    if unknown := [value for value in plain if value not in known]:
        some = list(itertools.islice(known, COMPARED_VALUES))
        like = difflib.get_close_matches(unknown[0], some, 10) or some
        others = f"there are such values as {listed(like, 10)}" if like else "nor any other value"
        warnings.append(f"No item has {name.strip()}={listed(unknown, 5)}; {others}")
    plain += _kept_out_too(unknown, known, wanted, warnings)
    marks = np.zeros(len(catalogue.ids), bool)
    marks[owners[np.isin(codes, [number for value in plain for number in known.get(value, ())])]] = True
    return marks


def _kept_out_too(unknown: list[str], known: Container[str], wanted: bool, warnings: list[str]) -> list[str]:
    """An unknown `7` may be the known `007`, or another that has gone. In doubt, `007` is not offered."""
    pairs = [(text, other) for text in unknown for other in _before_parsing(text) if other in known]
    if pairs:
        given, meant = pairs[0]
        warnings.append(
            f"A filter has {given!r} where the model has {meant!r}, which is kept out to be safe; "
            "keep ids and values as text"
        )
    return [] if wanted else [other for _, other in pairs]


def _before_parsing(text: str) -> list[str]:
    """What it may have been before it was taken for a number, or guarded against a spreadsheet."""
    if number := re.fullmatch(r"(\d+)(\.0+)?", text):
        return [number[1].zfill(width) for width in range(len(number[1]), LONGEST_NUMBER + 1)]
    return [text.removeprefix("'")]
