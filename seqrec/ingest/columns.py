"""Which column of a log holds the users, the items, the times and so on."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

from seqrec.data.histories import EVENT_COLUMNS, ITEM, TIME
from seqrec.errors import SeqrecError, listed
from seqrec.ingest.options import LogOptions

ID_ROLES = ("user", "item")
CARRIED = {name: c for name, c in EVENT_COLUMNS.items() if c.usual_names and c not in (ITEM, TIME)}
"""The event columns that are stored as they are read. Items are numbered, and times decide the order."""
NULL_LIKE = ["na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "nil", "undefined", "unknown", "-"]
NULL_LIKE += ["(null)", "<null>", "(none)"]
SPACES = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
"""Round a value, these are no part of it."""
NO_COLUMN = "none"
"""Given for a role that the log need not have, it leaves that role's column unread."""

Sample = Callable[[int], list[str]]
"""The first rows' values in the column at a position."""

# Matched against names in lower case, with everything but letters and digits removed.
_USUAL_NAMES = {
    "user": r"(user|customer|visitor|session|reviewer)(id)?|uid",
    **{column.role: column.usual_names for column in (ITEM, TIME, *CARRIED.values())},
    "date": "(?!)",  # This and the next are recognised only beside their partners.
    "tiebreak": "(?!)",
    "event": r"(event|action|behaviou?r|interaction)(s?(type|name))?",
    "basket": r"(sales|purchase)?(order|invoice|basket|transaction|receipt)(id|no|nr|num|number)?",
    "quantity": r"(item|lineitem|product|order)?(quantity|qty)(ordered|sold)?",
    "split_column": "(?!)",
    "earlier": r"itemidlist|previtems",  # What a session held before the row's item.
}
SPARSE = {role: _USUAL_NAMES[role] for role in (*(c.role for c in CARRIED.values()), "quantity", "basket")}
"""The roles that an event may lack, so that their column can be missing from a stretch of the log."""
_UNASKED = ("event", "basket", "quantity", "earlier")
"""A log can do without these, so that several columns that fit stop nothing: the first is taken."""
_STAND_INS = {
    "user": r"(userpseudo|anonymous|client|fullvisitor|device|cookie)id",
    "item": r"aid|stockcode|(product|item|article|lineitem)(code|no|number|sku)",
}
"""Usual names, where no column of a better one has values."""
# Where two usual names stand together, the first is meant. Amazon's reviews have both of these pairs.
_PREFERRED = [("unixreviewtime", "reviewtime"), ("parentasin", "asin")]


@dataclass(frozen=True)
class Reading:
    """The user's options for a log, and what the program that reads it adds."""

    options: LogOptions
    familiar: Mapping[str, str] = field(default_factory=dict)
    """The columns of a model's training log. Where this log has them, they are the usual ones."""
    ids_only: bool = False
    """Whether to leave times and ratings unread."""
    column_option: str = "--{}"
    """How the command spells the option that names a role's column."""
    sample_rows: int = 2000
    """How many of a file's first rows are looked at to tell what its columns hold."""
    inherited: Mapping[str, Any] = field(default_factory=dict)
    """The rules that a model's training log was read by. They hold where the user says nothing else."""

    @property
    def literal(self) -> bool:
        """Whether to recognise no more than the first release did, so that its folders keep their meaning."""
        return bool(self.inherited.get("literal"))

    def changed(self, **options: Any) -> Self:
        return replace(self, options=self.options.model_copy(update=options))

    def needs(self, role: str) -> bool:
        return role in ID_ROLES or (
            role == "event" and any([self.options.keep_events, self.options.target_events])
        )

    def dropped_ids(self, role: str) -> list[str]:
        return [name.strip(SPACES) for name in getattr(self.options, f"drop_{role}s")]

    def option(self, role: str) -> str:
        return self.column_option.format(role.replace("_", "-"))

    @property
    def given(self) -> dict[str, str]:
        """The name or number of each role's column, where the user gave one."""
        given = {role: getattr(self.options, role, None) for role in self.roles}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def roles(self) -> list[str]:
        given = {role: getattr(self.options, role, None) for role in _USUAL_NAMES if role not in ID_ROLES}
        unread = [role for role, column in given.items() if column == NO_COLUMN]
        unread += ["date", "tiebreak"] if "time" in unread else []
        had_orders = "basket" in self.familiar and self.inherited.get("ties") == "ordered"
        unread += ["basket"] if self.options.ties == "ordered" and not (given["basket"] or had_orders) else []
        unread += [] if given["split_column"] else ["split_column"]
        unread += [
            r for r in _UNASKED if self.literal and not (given[r] or r in self.familiar or self.needs(r))
        ]
        return list(ID_ROLES) if self.ids_only else [role for role in _USUAL_NAMES if role not in unread]


def usual_role(name: str) -> str | None:
    """The role that a column of this name usually has."""
    plain = plain_name(name)
    return next((role for role, usual in _USUAL_NAMES.items() if re.fullmatch(usual, plain)), None)


def names_ids(names: Sequence[str], reading: Reading) -> bool:
    """Whether `names` has a name, usual or given, for both the user and the item column."""
    given = reading.given
    return all(
        _usual(names, role, reading)
        or (role in given and not given[role].isdecimal() and _named(names, given[role]))
        for role in ID_ROLES
    )


def choose_columns(
    names: Sequence[str], reading: Reading, source: str, sample: Sample = lambda position: []
) -> dict[str, int]:
    """The position in `names` of each role's column. Only user and item are always there."""
    found = f"Its columns are {listed(names)}"
    chosen: dict[str, int] = {}
    for role, given in reading.given.items():
        matches, option = _named(names, given), reading.option(role)
        if not matches and given.isdecimal() and 1 <= int(given) <= len(names):
            matches = [int(given) - 1]
        if len(matches) != 1:
            count = "more than one" if matches else "no"
            raise SeqrecError(
                f"{source} has {count} column {given!r}. {found}; give {option} a name or a number from 1"
            )
        if matches[0] in chosen.values():
            raise SeqrecError(f"column {given!r} of {source} is given two roles; give {option} another")
        chosen[role] = matches[0]

    for role in reading.roles:
        if role in chosen or (role in ("date", "tiebreak") and "time" not in chosen):
            continue
        if role == "basket" and "tiebreak" in chosen and not reading.options.ties:
            continue
        beside = names[chosen["item"]] if "item" in chosen else ""
        matches = [n for n in _usual(names, role, reading, beside) if n not in chosen.values()]
        if role == "user" and reading.familiar.get(role) not in names:
            matches = _with_users(matches, names, sample)
        if role == "basket" and reading.familiar.get(role) not in names:
            matches = [n for n in matches if _are_orders(sample(n), sample, chosen)]
        if role in _UNASKED and not reading.needs(role):
            matches = [] if role == "earlier" and "time" in chosen else matches[:1]
        by_name = {plain_name(names[position]): position for position in matches}
        for meant, other in _PREFERRED:
            if len(matches) == 2 and by_name.keys() == {meant, other}:
                matches = [by_name[meant]]
        if len(matches) == len(by_name) == 2 and "date" not in chosen and "date" in reading.roles:
            day, clock = sorted(by_name)
            if day.endswith("date") and day.removesuffix("date") + "time" == clock:
                matches, chosen["date"] = [by_name[clock]], by_name[day]
        if role == "tiebreak" and not matches and plain_name(names[chosen["time"]]) == "eventdate":
            matches = _named(names, "timeframe")  # Diginetica's milliseconds within a session.
        if len(matches) > 1:
            raise SeqrecError(
                f"{source} has more than one possible {role} column: "
                f"{listed([names[position] for position in matches])}. Choose one with {reading.option(role)}"
            )
        if matches:
            chosen[role] = matches[0]
        elif reading.needs(role):
            raise SeqrecError(
                f"{source} has no {role} column of a usual name. {found}; name it with {reading.option(role)}"
            )
    return {role: chosen[role] for role in reading.roles if role in chosen}


def plain_name(name: str) -> str:
    """Without RecBole's type, as in `user_id:token`, and with letters and digits only."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def mostly_empty(values: list[str]) -> bool:
    return 2 * sum(value.lower() in ("", *NULL_LIKE) for value in values) > len(values)


def _with_users(matches: list[int], names: Sequence[str], sample: Sample) -> list[int]:
    """Analytics exports have a user id for the few who signed in, beside one for every visitor."""
    stand_ins = [n for n, name in enumerate(names) if re.fullmatch(_STAND_INS["user"], plain_name(name))]
    if len({*matches, *stand_ins}) > 1:
        for some in (matches, stand_ins):
            if full := [position for position in some if not mostly_empty(sample(position))]:
                return full
    return matches


def _are_orders(ids: list[str], sample: Sample, chosen: Mapping[str, int]) -> bool:
    """Not if they say whether there was an order, or are places within one, to which users come back."""
    found = {value.lower() for value in ids} - {""}
    if found in ({"0", "1"}, {"false", "true"}, {"no", "yes"}, {"n", "y"}):
        return False
    users, times = sample(chosen["user"]), sample(chosen["time"]) if "time" in chosen else []
    rows = [(user, id_) for user, _, id_ in sorted(zip(users, times, ids, strict=False)) if id_]
    runs, orders = sum(a != b for a, b in pairwise(rows)), len(set(rows))
    return runs <= 1.5 * orders or orders <= 1.5 * len(found)


def _usual(names: Sequence[str], role: str, reading: Reading, item: str = "") -> list[int]:
    """Where no whole name fits, the end of a path may: any for the item, and else those beside the `item`."""
    familiar, within = reading.familiar.get(role, ""), item[: item.rfind(".") + 1]

    def stands_in(name: str) -> bool:
        return bool(re.fullmatch(_STAND_INS.get(role, "(?!)"), plain_name(name)))

    def ends_so(name: str) -> bool:
        last = name.rpartition(".")[2]
        fits = usual_role(last) == role or stands_in(last) or (role, last) == ("event", "type")
        return "." in name and fits and (role == "item" or name == within + last)

    for fits in (
        lambda name: name and name == familiar and not name.isdecimal(),
        lambda name: usual_role(name) == role,
        stands_in,
        ends_so,
    ):
        if found := [position for position, name in enumerate(names) if fits(name)]:
            return found
    return []


def _named(names: Sequence[str], given: str) -> list[int]:
    exact = [position for position, name in enumerate(names) if name == given]
    plain = plain_name(given)
    return exact or [position for position, name in enumerate(names) if plain and plain_name(name) == plain]
