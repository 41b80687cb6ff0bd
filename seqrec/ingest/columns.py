"""Which column of a log holds the users, items, times and ratings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from seqrec.data.histories import EVENT_COLUMNS, ITEM, TIME
from seqrec.errors import SeqrecError, listed
from seqrec.ingest.options import LogOptions

ID_ROLES = ("user", "item")
CARRIED = {name: column for name, column in EVENT_COLUMNS.items() if column not in (ITEM, TIME)}
"""The event columns that are stored as they are read. Items are numbered, and times decide the order."""
NULL_LIKE = ["na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "nil", "undefined", "unknown", "-"]
NULL_LIKE += ["(null)", "<null>", "(none)"]
SPACES = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
"""Round a value, these are no part of it."""
NO_COLUMN = "none"
"""Given for a role that the log need not have, it leaves that role's column unread."""

# Matched against names in lower case, with everything but letters and digits removed.
_USUAL_NAMES = {
    "user": r"(user|customer|visitor|session|reviewer)(id)?|uid",
    **{column.role: column.usual_names for column in (ITEM, TIME, *CARRIED.values())},
    "date": "(?!)",  # This and the next are recognised only beside their partners.
    "tiebreak": "(?!)",
    "event": r"(event|action|behaviou?r|interaction)(type|name)?",
}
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
    inherited: Mapping[str, Any] = field(default_factory=dict)
    """The `filters` of a model's training log. They hold where the user says nothing else."""

    def changed(self, **options: Any) -> Self:
        return replace(self, options=self.options.model_copy(update=options))

    def has_column(self, role: str, names: Sequence[str]) -> bool:
        given = getattr(self.options, role)
        return bool(_usual(names, role, self)) if given is None else given != NO_COLUMN

    def dropped_ids(self, role: str) -> list[str]:
        return [name.strip(SPACES) for name in getattr(self.options, f"drop_{role}s")]

    def option(self, role: str) -> str:
        return self.column_option.format(role)

    @property
    def given(self) -> dict[str, str]:
        """The name or number of each role's column, where the user gave one."""
        given = {role: getattr(self.options, role) for role in self.roles}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def roles(self) -> list[str]:
        unread = [r for r in _USUAL_NAMES if r not in ID_ROLES and getattr(self.options, r) == NO_COLUMN]
        unread += [] if self.options.keep_events else ["event"]
        unread += ["date", "tiebreak"] if "time" in unread else []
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


def choose_columns(names: Sequence[str], reading: Reading, source: str) -> dict[str, int]:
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
        matches = [position for position in _usual(names, role, reading) if position not in chosen.values()]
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
        elif role in (*ID_ROLES, "event"):
            raise SeqrecError(
                f"{source} has no {role} column of a usual name. {found}; name it with {reading.option(role)}"
            )
    return {role: chosen[role] for role in reading.roles if role in chosen}


def plain_name(name: str) -> str:
    """Without RecBole's type, as in `user_id:token`, and with letters and digits only."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def _usual(names: Sequence[str], role: str, reading: Reading) -> list[int]:
    familiar = reading.familiar.get(role, "")
    if not familiar.isdecimal() and (
        found := [n for n, name in enumerate(names) if name and name == familiar]
    ):
        return found
    return [position for position, name in enumerate(names) if usual_role(name) == role]


def _named(names: Sequence[str], given: str) -> list[int]:
    exact = [position for position, name in enumerate(names) if name == given]
    plain = plain_name(given)
    return exact or [position for position, name in enumerate(names) if plain and plain_name(name) == plain]
