"""Commands made from option types, with their help under headings."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperGroup

from seqrec.options import PYTHON_ONLY, Declared, Option, plain_type

RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
Out = Annotated[str, typer.Option(metavar="FOLDER", help="The folder to write.")]

Action = Callable[..., None]


class Commands(typer.Typer):
    """The commands under one heading of `seqrec --help`."""

    def __init__(self, heading: str | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.heading = heading

    def taking(self, options: Declared | None = None) -> Callable[[Action], Action]:
        """Make a function a command. Those of the options that the user gives reach it checked, as keywords.

        An option that the function names as a parameter is required.
        """
        flags = {name: option for name, option in (options or {}).items() if option.flag != PYTHON_ONLY}

        def register(action: Action) -> Action:
            own = inspect.signature(action).parameters

            @wraps(action)
            def command(**typed: Any) -> None:
                for name, option in flags.items():
                    if (text := typed.pop(name)) is not None:
                        typed[name] = option.read(text, _spelled(name, option))
                action(**typed)

            parameters = [p for p in own.values() if p.kind != p.VAR_KEYWORD and p.name not in flags]
            parameters += [_parameter(name, option, required=name in own) for name, option in flags.items()]
            command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
            command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
            self.command(cls=_Command, rich_help_panel=self.heading)(command)
            return action

        return register


def _spelled(name: str, option: Option) -> str:
    return option.flag.name or "--" + name.replace("_", "-")


def _parameter(name: str, option: Option, required: bool) -> inspect.Parameter:
    """Typer reads switches and completes choices. It passes any other value on as text."""
    flag, text, default = _spelled(name, option), option.help, option.default
    plain = plain_type(option.field.annotation)
    if plain is bool and default:
        flag, text = f"{flag}/--no-{flag[2:]}", f"{text} On by default."
    elif default:
        text += f" By default {default}."
    choices = get_args(plain) if get_origin(plain) is Literal else ()
    kind = plain if choices or plain is bool else str
    if option.flag.repeated:
        kind, text = list[str], f"{text} Repeatable."
    metavar = option.flag.metavar or "|".join(choices) or {int: "N", float: "X"}.get(plain)
    shown = typer.Option(flag, metavar=metavar, help=text, rich_help_panel=option.heading)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if required else None,
        annotation=Annotated[kind | None, shown],
    )


def _write_sections(formatter: Any, rows: Iterable[tuple[str, Any]]) -> None:
    """Typer groups help only in boxes, which leave little of 80 columns for the words."""
    sections = defaultdict(list)
    for heading, row in rows:
        sections[heading].append(row)
    for heading, section in sections.items():
        with formatter.section(heading):
            formatter.write_dl(section)


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters: list[Any] = self.get_params(ctx)
        headings = (p.rich_help_panel or f"{p.param_type_name.title()}s" for p in parameters)
        _write_sections(formatter, zip(headings, (p.get_help_record(ctx) for p in parameters), strict=True))


class Program(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        rows = ((c.rich_help_panel, (name, c.help.partition("\n")[0])) for name, c in commands.items())
        _write_sections(formatter, rows)
