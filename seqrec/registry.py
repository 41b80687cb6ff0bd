"""Finding models and objectives by name. Each is a subclass of a config, and defining it registers it.

Code is imported from seqrec itself, from installed entry points and from the files that the user lists in
`SEQREC_PLUGINS`. A name in a stored file is only ever looked up among those.
"""

import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import ClassVar, Literal, Self

from seqrec.errors import SeqrecError
from seqrec.settings import Settings

ENTRY_POINTS = "seqrec.plugins"
PLUGINS_VARIABLE = "SEQREC_PLUGINS"

Task = Literal["ranking", "rating"]
Need = Literal["times", "text", "attributes"]


class Part(Settings):
    """The settings of a model or an objective, with what it asks of a run."""

    tasks: ClassVar[tuple[Task, ...]] = ("ranking",)

    @property
    def needs(self) -> set[Need]:
        """What the dataset must have beside users and items."""
        return set()

    @classmethod
    def name(cls) -> str | None:
        """Its `kind`, which a base class lacks."""
        field = cls.model_fields.get("kind")
        if field is None:
            return getattr(cls, "kind", None)
        return None if field.is_required() else field.default

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        """All named subclasses. A plug-in that is defined again, as in a notebook, replaces itself."""
        _import_installed(cls.__module__.rpartition(".")[0])
        for file in filter(None, os.environ.get(PLUGINS_VARIABLE, "").split(os.pathsep)):
            _import_file(Path(file).resolve())
        found: dict[str, type[Self]] = {}
        for name, part in sorted(cls._named(), key=lambda pair: not _built_in(pair[1])):
            if name in found and found[name] is not part and _built_in(found[name]):
                raise SeqrecError(f"the kind {name!r} is seqrec's own; give {part.__name__} another")
            found[name] = part
        return found

    @classmethod
    def named(cls, name: object) -> type[Self]:
        if not isinstance(name, str) or name not in (kinds := cls.kinds()):
            raise ValueError(
                f"unknown kind {name!r}: choose {', '.join(sorted(cls.kinds()))}, "
                f"or name the file of its plug-in in {PLUGINS_VARIABLE}"
            )
        return kinds[name]

    @classmethod
    def _named(cls) -> Iterator[tuple[str, type[Self]]]:
        for part in cls.__subclasses__():
            if (name := part.name()) and name != cls.name():
                yield name, part
            yield from part._named()


def _built_in(part: type) -> bool:
    return part.__module__.startswith("seqrec.")


@cache
def _import_installed(package: str) -> list[object]:
    modules = pkgutil.walk_packages(sys.modules[package].__path__, f"{package}.")
    own: list[object] = [importlib.import_module(module.name) for module in modules]
    return own + [entry.load() for entry in entry_points(group=ENTRY_POINTS)]


@cache
def _import_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"seqrec_plugin_{file.stem}", file)
    if not (file.is_file() and spec and spec.loader):
        raise SeqrecError(f"{PLUGINS_VARIABLE} names {file}, which is not a Python file")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    finally:
        del sys.modules[spec.name]  # Ray then sends its classes whole, so workers need not have the file
    return module
