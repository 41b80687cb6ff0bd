"""Job files: the options of `seqrec run`, as YAML."""

import os
import re
from typing import Any

import yaml

from seqrec import storage
from seqrec.errors import SeqrecError
from seqrec.yaml_text import parse_yaml

STRUCTURED = ("settings", "grid")
"""These keep YAML's types. Any other value is text, as on the command line: to YAML, `1:4` is 64."""
PATHS = ("log", "out", "items", "from_run", "model", "grid", "bad_rows")
"""These may hold ${VARIABLES}. No other does, so that no secret is copied into a run by mistake."""


def read_job(path: storage.PathLike, expand: bool = True) -> dict[str, Any]:
    file = storage.resolve(path)
    storage.check_access(file)
    if not file.is_file():
        raise SeqrecError(f"there is no job file {file}")
    options = parse_yaml(file.read_bytes(), str(file), _keep_text)
    if not isinstance(options, dict):
        raise SeqrecError(f"{file} must hold the options of `seqrec run` as `key: value` lines")
    given = {str(key).replace("-", "_"): value for key, value in options.items() if value is not None}
    if "from" in given:  # a keyword in Python
        given["from_run"] = given.pop("from")
    for key in (key for key, value in given.items() if isinstance(value, dict) and key not in STRUCTURED):
        raise SeqrecError(
            f"{file}: {key} takes a value, not a group; a recipe's settings go under `settings:`"
        )
    return expanded(given) if expand else given


def expanded(options: dict[str, Any]) -> dict[str, Any]:
    def value_of(variable: re.Match[str]) -> str:
        if not os.environ.get(variable[1]):
            raise SeqrecError(
                f"the job file uses {variable[0]}, which is not set where the job runs; set it on the "
                "cluster or in the job's runtime environment, or give LOG and --out"
            )
        return os.environ[variable[1]]

    return {
        key: re.sub(r"\$\{(\w+)\}", value_of, value) if key in PATHS and isinstance(value, str) else value
        for key, value in options.items()
    }


def _keep_text(root: yaml.Node) -> None:
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        for node in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if (
                key.value not in STRUCTURED
                and isinstance(node, yaml.ScalarNode)
                and not node.tag.endswith(":null")
            ):
                node.tag = "tag:yaml.org,2002:str"
