"""Job files: the options of `seqrec run`, as YAML."""

import os
import re
from typing import Any

import yaml

from seqrec import storage
from seqrec.api.options import RETRAIN, RUN
from seqrec.errors import SeqrecError
from seqrec.options import Flag, refuse_unknown
from seqrec.storage import Location, PathLike
from seqrec.yaml_text import parse_yaml

KEYS = {"log": Flag(path=True), "out": Flag(path=True)} | {n: o.flag for n, o in (RUN | RETRAIN).items()}
ALIASES = {flag.name[2:]: name for name, flag in KEYS.items() if flag.name}
"""Flags that Python knows by another name, such as `from`."""


def gathered(
    log: Any, out: PathLike | None, job: PathLike | None, given: dict[str, Any]
) -> tuple[Any, Location, dict[str, Any]]:
    """The log, the folder and the other options. Those that are given override the job file's."""
    given = given | {name: value for name, value in {"log": log, "out": out}.items() if value is not None}
    stated = {} if job is None else read_job(job)
    options = {key: _expanded(key, value) for key, value in stated.items() if key not in given} | given
    if isinstance(stated.get("settings"), dict) and given.get("settings"):
        options["settings"] = stated["settings"] | dict(given["settings"])
    if "log" not in options or "out" not in options:
        raise SeqrecError("give a log and --out, or a --job file that has `log` and `out`")
    return options.pop("log"), storage.resolve(options.pop("out")), options


def read_job(path: PathLike) -> dict[str, Any]:
    """Its options under their names in Python, with any ${VARIABLES} as they stand."""
    file = storage.resolve(path)
    storage.check_access(file)
    if not file.is_file():
        raise SeqrecError(f"there is no job file {file}")
    stated = parse_yaml(file.read_bytes(), str(file), _keep_text)
    if not isinstance(stated, dict):
        raise SeqrecError(f"{file} must hold the options of `seqrec run` as `key: value` lines")
    options = {}
    for key, value in stated.items():
        name = _name(key)
        if isinstance(value, dict) and not KEYS.get(name, Flag()).structured:
            raise SeqrecError(
                f"{file}: {key} takes a value, not a group; a recipe's settings go under `settings:`"
            )
        if name in options:
            raise SeqrecError(f"{file}: {key} is given twice, in two spellings")
        if value is not None:
            refuse_unknown([name], KEYS, str(file))
            options[name] = value
    return options


def _name(key: object) -> str:
    return ALIASES.get(str(key), str(key).replace("-", "_"))


def _expanded(name: str, value: Any) -> Any:
    def value_of(variable: re.Match[str]) -> str:
        if not os.environ.get(variable[1]):
            raise SeqrecError(
                f"the job file uses {variable[0]}, which is not set where the job runs; set it on the "
                "cluster or in the job's runtime environment, or give LOG and --out"
            )
        return os.environ[variable[1]]

    return re.sub(r"\$\{(\w+)\}", value_of, value) if KEYS[name].path and isinstance(value, str) else value


def _keep_text(root: yaml.Node) -> None:
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        if not KEYS.get(_name(key.value), Flag()).structured:
            for node in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if isinstance(node, yaml.ScalarNode) and not node.tag.endswith(":null"):
                    node.tag = "tag:yaml.org,2002:str"
