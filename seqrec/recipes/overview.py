"""What each recipe is, does and needs."""

from dataclasses import dataclass
from typing import Any

from seqrec.config import Config
from seqrec.errors import SeqrecError
from seqrec.recipes import FILES, TASKS, load_config, recipe_names


@dataclass(frozen=True)
class Overview:
    name: str
    summary: str
    tasks: list[str]
    needs: list[str]
    """Beside users and items."""
    takes_uf: bool


def overviews() -> list[Overview]:
    found = []
    for name in recipe_names():
        configs = {task: config for task in TASKS if (config := _loaded(name, {"task": task}))}
        needs = sorted({need for config in configs.values() for need in config.needs})
        with_uf = _loaded(f"{name}+uf", {})
        takes_uf = with_uf is not None and with_uf.objectives != configs["ranking"].objectives
        found.append(Overview(name, summary_of(name), list(configs), list(needs), takes_uf))
    return found


def summary_of(name: str) -> str:
    return FILES[name].read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")


def _loaded(name: str, changes: dict[str, Any]) -> Config | None:
    try:
        return load_config(name, changes)
    except SeqrecError:
        return None
