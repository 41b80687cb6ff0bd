"""Options, each declared once: as a field of an `Options` type, with its help in the docstring below it.

The flag, the keyword in Python, the key in a job file and the row in the reference are all made from that
field. `seqrec --help` imports every options type, so their modules import nothing heavier than pydantic.
"""

import difflib
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from types import UnionType
from typing import Annotated, Any, Self, Union, cast, get_args, get_origin

from pydantic import BeforeValidator, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from seqrec.errors import SeqrecError
from seqrec.settings import Settings, described


@dataclass(frozen=True)
class Flag:
    """How an option is written on the command line and in a job file, where its type does not say so.

    It annotates the whole field, as in `Annotated[str | None, Flag("FILE")]`.
    """

    metavar: str | None = None
    name: str | None = None
    repeated: bool = False
    read: Callable[[Any], Any] = lambda typed: typed
    """From what was typed to what Python would give. It may raise a ValueError."""
    path: bool = False
    """In a job file it may hold ${VARIABLES}. Only paths do, so that no secret gets into a run by mistake."""
    structured: bool = False
    """In a job file it keeps YAML's types. Any other value is text, as a flag's is: to YAML, `1:4` is 64."""


PYTHON_ONLY = Flag("no flag")
"""Marks an option that only Python and job files can give."""


class Options(Settings):
    """A group of options. The first line of its docstring is their heading in the help."""

    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> Self:
        """From those of the given options that are its own. None stands for an option's default."""
        own = {name: given[name] for name in cls.model_fields if name in given}
        unset = {name for name in own if own[name] is None and cls.model_fields[name].default is not None}
        return cls.parse({name: own[name] for name in own if name not in unset})

    def given(self) -> dict[str, Any]:
        """Those that were given, and not as None."""
        return {name: value for name, value in self if name in self.model_fields_set and value is not None}


@dataclass(frozen=True)
class Option:
    """One field of a group."""

    group: type[Options]
    name: str

    @property
    def field(self) -> FieldInfo:
        return self.group.model_fields[self.name]

    @property
    def flag(self) -> Flag:
        return next((flag for flag in reversed(self.field.metadata) if isinstance(flag, Flag)), Flag())

    @property
    def default(self) -> Any:
        return self.field.get_default(call_default_factory=True)

    @property
    def heading(self) -> str:
        return (self.group.__doc__ or "").partition("\n")[0].removesuffix(".")

    @property
    def help(self) -> str:
        return " ".join((self.field.description or "").split())

    def read(self, typed: Any, spelled: str) -> Any:
        """The checked value of what was typed after the flag that is `spelled` so."""
        try:
            return getattr(self.group.model_validate({self.name: self.flag.read(typed)}), self.name)
        except ValidationError as error:
            raise SeqrecError(described(error.errors()[0], spelled)) from None
        except ValueError as error:
            raise SeqrecError(f"{spelled} {error}") from None


def plain_type(kind: Any) -> Any:
    """Without its checks, and without None."""
    while get_origin(kind) in (Annotated, Union, UnionType):
        kind = get_args(kind)[0]
    return kind


Declared = dict[str, Option]


def declared(*groups: type[Options], only: Collection[str] = (), but: Collection[str] = ()) -> Declared:
    """The options of these types, by name. An inherited one belongs to the group that first has it."""
    found: Declared = {}
    for base in (base for group in groups for base in reversed(group.__mro__) if issubclass(base, Options)):
        for name in (name for name in base.model_fields if name not in but and (name in only or not only)):
            found.setdefault(name, Option(base, name))
    return found


def refuse_unknown(given: Iterable[str], known: Collection[str], taker: str) -> None:
    for name in (name for name in given if name not in known):
        like = difflib.get_close_matches(name, known, 1)
        fix = f"did you mean {like[0]!r}?" if like else "docs/reference.md lists the options"
        raise SeqrecError(f"{taker} has no option {name!r}; {fix}")


def keywords[Function: Callable[..., Any]](
    options: Declared, unlisted: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Make these the `**options` of a function: shown by `help`, and refused if misspelt.

    The `unlisted` ones are let through too, for the function to pass on, or to refuse with a reason.
    """

    def spell_out(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        added = {name: option for name, option in options.items() if name not in signature.parameters}
        named += [inspect.Parameter(name, rest.KEYWORD_ONLY, default=o.default) for name, o in added.items()]
        known = {*(parameter.name for parameter in named), *unlisted}

        @wraps(function)
        def checked(*arguments: Any, **given: Any) -> Any:
            refuse_unknown(given, known, function.__name__)
            return function(*arguments, **given)

        checked.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
        lines = (f"{name}: {option.help}" for name, option in added.items())
        checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *lines])
        return cast(Function, checked)

    return spell_out


def words(given: Any) -> list[str]:
    """A value or a list, in which a text may hold several with commas between them. Each counts once."""
    values = given if isinstance(given, list | tuple | range | set) else [] if given is None else [given]
    return list(dict.fromkeys(part.strip().lower() for value in values for part in str(value).split(",")))


def pair(text: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"takes {example}, not {text!r}")
    return key.strip(), value


def _changes(texts: list[str]) -> dict[str, Any]:
    from seqrec.yaml_text import parse_yaml

    pairs = (pair(text, "KEY=VALUE, such as train.epochs=3") for text in texts)
    return {key: parse_yaml(value, f"--set {key}={value}") for key, value in pairs}


Words = Annotated[list[str], BeforeValidator(words)]
Changes = Annotated[dict[str, Any], Flag("KEY=VALUE", "--set", repeated=True, read=_changes, structured=True)]
