"""Write docs/reference.md from the commands, the option types and the config types.

Run `python -m scripts.reference` after changing any of them.
"""

import ast
import inspect
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic_core import to_jsonable_python

from seqrec import cli
from seqrec.api.options import RECOMMEND, RETRAIN
from seqrec.config import Config, TrainConfig
from seqrec.models.config import ModelConfig
from seqrec.objectives.config import ObjectiveConfig
from seqrec.options import PYTHON_ONLY, plain_type
from seqrec.recipes.overview import overviews
from seqrec.registry import Part
from seqrec.settings import Settings

PAGE = Path(__file__).parents[1] / "docs/reference.md"

OPENING = """# Reference

<!-- Written by `python -m scripts.reference`. Change the types, not this page. -->

[Commands](#commands), their [options](#options), the [recipes](#recipes), and the settings of
[a run](#settings-of-a-run), of each [model](#models) and of each [objective](#objectives)."""
COMMANDS = """\
Each command is also a function of the package `seqrec`, where `data` is `prepare_public`, `report` is
`write_report` and `cluster check` is `check_cluster`. `similar`, `index` (`build_index`), `predict` and
`atoms` are methods of the run that `seqrec.load` opens."""
OPTIONS = """\
In Python and in a job file, an option has the name of its flag, with underscores: `--min-user-events 5` is
`min_user_events=5`, and `--no-refit` is `refit=False`. Any other name stands beside the flag. The columns and
the reading of a log to recommend for go in one mapping: `columns={"user": "visitor", "encoding": "cp1252"}`.\
"""
SETTINGS = """\
Change one with `--set train.epochs=30`, with `settings={"train.epochs": 30}`, or in a recipe of your own. The
defaults below hold where the recipe says nothing. A run's `config.yaml` has every value that it used."""
OBJECTIVES = """\
The loss is the sum of those that are given. `--set 'objectives.NAME={}'` adds one with its defaults, and
`--set objectives.NAME=null` takes it away."""


def page() -> str:
    commands = dict(_commands("seqrec", typer.main.get_command(cli.app)))
    blocks = [
        OPENING,
        "## Commands",
        COMMANDS,
        *(block for name, command in commands.items() for block in _command(name, command)),
        "## Options",
        OPTIONS,
        *_options(commands.values()),
        "## Recipes",
        _table(["`--model`", "Tasks", "Needs", "Takes `+uf`", "What it is"], map(_recipe, overviews())),
        "## Settings of a run",
        SETTINGS,
        _settings("", Config, without={"model", "objectives", "train"}),
        _settings("train.", TrainConfig),
        "## Models",
        "`model.kind` chooses one. All have this setting:",
        _settings("model.", ModelConfig),
        *_parts(ModelConfig, "model.", without=ModelConfig.model_fields),
        "## Objectives",
        OBJECTIVES,
        *_parts(ObjectiveConfig, "objectives.{}."),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", inner)


def _command(name: str, command: Any) -> Iterator[str]:
    """Its own arguments in full, and links to the options that it shares."""
    yield f"### {name}"
    yield " ".join(command.help.split())
    own = (parameter for parameter in command.params if not parameter.rich_help_panel)
    yield _table(
        ["Argument", "Meaning"], ([f"`{_usage(p)}`", p.help + " Required." * p.required] for p in own)
    )
    yield "\n".join(
        f"- [{heading}](#{_anchor(heading)}): "
        + ", ".join(f"`{p.opts[0]}`" + " (required)" * p.required for p in flags)
        for heading, flags in _by_heading(command.params).items()
    )


def _options(commands: Iterable[Any]) -> Iterator[str]:
    for heading, flags in _by_heading(p for command in commands for p in command.params).items():
        yield f"### {heading}"
        yield _table(
            ["Option", "Meaning"], {_flag(flag): [_flag(flag), flag.help] for flag in flags}.values()
        )
    yield "### Without a flag"
    unflagged = (option for option in (RECOMMEND | RETRAIN).values() if option.flag == PYTHON_ONLY)
    yield _table(["Option", "Meaning"], ([f"`{option.name}`", option.help] for option in unflagged))


def _by_heading(parameters: Iterable[Any]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for parameter in (parameter for parameter in parameters if parameter.rich_help_panel):
        found.setdefault(parameter.rich_help_panel, []).append(parameter)
    return found


def _flag(parameter: Any) -> str:
    usual = parameter.opts[0].removeprefix("--").replace("-", "_")
    return f"`{_usage(parameter)}`" + (f" (`{parameter.name}`)" if parameter.name != usual else "")


def _usage(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar
    return f"{' / '.join(parameter.opts + parameter.secondary_opts)} {parameter.metavar or ''}".strip()


def _recipe(row: Any) -> list[str]:
    return [f"`{row.name}`", ", ".join(row.tasks), ", ".join(row.needs), "yes" * row.takes_uf, row.summary]


def _parts(base: type[Part], prefix: str, without: Collection[str] = ()) -> Iterator[str]:
    parts = {kind: part for kind, part in base.kinds().items() if part.__module__.startswith("seqrec.")}
    modules = [part.__module__ for part in parts.values()]
    for kind, part in sorted(parts.items()):
        yield f"### `{kind}`"
        if modules.count(part.__module__) == 1 or not part.__doc__:
            yield _summary(inspect.getmodule(part).__doc__)
        yield _summary(part.__doc__)
        yield _settings(prefix.format(kind), part, without)


def _summary(docstring: str | None) -> str:
    """Its first paragraph, which says what the part is."""
    return " ".join((docstring or "").partition("\n\n")[0].split())


def _settings(prefix: str, kind: type[Settings], without: Collection[str] = ()) -> str:
    return _table(["Setting", "Default", "Meaning"], _setting_rows(prefix, kind, without))


def _setting_rows(prefix: str, kind: type[Settings], without: Collection[str] = ()) -> Iterator[list[str]]:
    for name, field in kind.model_fields.items():
        if name == "kind" or name in without:
            continue
        plain, meaning = plain_type(field.annotation), _meaning(kind, name)
        if meaning and get_origin(plain) is Literal:
            meaning += " One of " + ", ".join(f"`{choice}`" for choice in get_args(plain)) + "."
        default = field.get_default(call_default_factory=True)
        yield [f"`{prefix}{name}`", "" if field.is_required() else f"`{_yaml(default)}`", meaning]
        if inspect.isclass(plain) and issubclass(plain, Settings) and not issubclass(kind, plain):
            yield from _setting_rows(f"{prefix}{name}.", plain)


def _yaml(value: Any) -> str:
    return "{}" if isinstance(value, Settings) else json.dumps(to_jsonable_python(value)).strip('"')


def _meaning(kind: type[Settings], name: str) -> str:
    """The docstring below the setting, in its class or the nearest base that has one."""
    for base in (base for base in kind.__mro__ if issubclass(base, Settings)):
        if text := _docstrings(base).get(name):
            return " ".join(text.split())
    return ""


@cache
def _docstrings(kind: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(kind)).body
    found = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = text
    return found


def _table(names: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(names)} |", "|---" * len(names) + "|", *lines]) if lines else ""


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
