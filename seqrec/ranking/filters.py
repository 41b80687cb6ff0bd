"""Which items a list may offer."""

import difflib
import logging
import re
from collections.abc import Iterable, Mapping

import numpy as np

from seqrec.errors import SeqrecError, listed
from seqrec.ranking.catalogue import Catalogue

Conditions = Mapping[str, str | int | Iterable[str | int]]
"""For some attributes, one value or several."""
LONGEST_NUMBER = 20

logger = logging.getLogger("seqrec")


def allowed_items(
    catalogue: Catalogue,
    allow: list[str] | None,
    deny: list[str] | None,
    where: Conditions | None,
    where_not: Conditions | None,
) -> np.ndarray | None:
    """A mark for each item that passes all the filters, or None if there are none."""
    if allow is None and not (deny or where or where_not):
        return None
    allowed = np.ones(len(catalogue.ids), bool) if allow is None else _named(catalogue, allow, "allow")
    if deny:
        allowed &= ~_named(catalogue, deny, "deny")
    for conditions, wanted in ((where, True), (where_not, False)):
        if not isinstance(conditions or {}, Mapping):
            raise SeqrecError('a filter on attributes is a mapping, such as {"genres": ["Comedy", "Drama"]}')
        for name, values in (conditions or {}).items():
            several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
            allowed &= _having(catalogue, name, map(str, several)) == wanted
    if not allowed.any():
        raise SeqrecError("no item that the model knows passes these filters; widen them")
    return allowed


def _named(catalogue: Catalogue, ids: list[str], kind: str) -> np.ndarray:
    marks, index_of = np.zeros(len(catalogue.ids), bool), catalogue.index_of
    marks[[index_of[item] for item in ids if item in index_of]] = True
    if unknown := [item for item in ids if item not in index_of]:
        for item in unknown:
            if meant := next((other for other in _before_parsing(item) if other in index_of), None):
                raise SeqrecError(
                    f"the {kind} list has {item!r} where the model has {meant!r}; keep its ids as text"
                )
        logger.warning(
            f"The model does not know {len(unknown):,} of the {len(ids):,} items of the {kind} list "
            f"({listed(unknown, 5)}); its ids look like {catalogue.ids[0].as_py()!r}"
        )
    return marks


def _before_parsing(item: str) -> list[str]:
    """What an id may have been before a spreadsheet or a data frame took it for a number."""
    number = re.fullmatch(r"(\d+)(\.0+)?", item)
    return [number[1].zfill(width) for width in range(len(number[1]), LONGEST_NUMBER + 1)] if number else []


def _having(catalogue: Catalogue, name: str, values: Iterable[str]) -> np.ndarray:
    """The items with any of these values. A misspelt one is refused, as it would let the wrong items pass."""
    if catalogue.attributes is None:
        raise SeqrecError("this model's items have no attributes; train it with --items FILE")
    fields, codes, owners = catalogue.tokens
    if (known := fields.get(str(name).strip().casefold())) is None:
        raise SeqrecError(f"no item has the attribute {name!r}; there are {listed(sorted(fields))}")
    numbers = []
    for value in values:
        if (plain := value.strip().casefold()) not in known:
            like = difflib.get_close_matches(plain, known, 10) or list(known)
            raise SeqrecError(f"no item has {name}={value}; there are such values as {listed(like, 10)}")
        numbers += known[plain]
    marks = np.zeros(len(catalogue.ids), bool)
    marks[owners[np.isin(codes, numbers)]] = True
    return marks
