"""Reading a cluster file and holding it against a schema. No message repeats a value: it may be secret."""

import difflib
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import jsonschema
import yaml

from seqrec import storage
from seqrec.errors import SeqrecError
from seqrec.yaml_text import Loader

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
"""With aliases, a small file can stand for any number."""

_TYPES = {"object": "a group of keys", "array": "a list", "string": "text, in quotes", "null": "empty"}


def read_documents(path: storage.PathLike) -> list[Any]:
    """The file's YAML documents, with every key as text."""
    file = storage.resolve(path)
    storage.check_access(file)
    if not file.is_file():
        raise SeqrecError(f"there is no cluster file {file}")
    with storage.open_input(file) as stream:
        if stream.size() > MAX_BYTES:
            raise SeqrecError(f"{file} is too large for a cluster file: the limit is {MAX_BYTES:,} bytes")
        content = io.BytesIO(stream.read())  # Of a stream, PyYAML quotes no line in its errors.
    content.name = file.name
    values = itertools.count()

    def plain(value: Any) -> Any:
        if next(values) > MAX_VALUES:
            raise SeqrecError(f"{file} is too large for a cluster file: the limit is {MAX_VALUES:,} values")
        if isinstance(value, dict):
            return {str(key): plain(inner) for key, inner in value.items()}
        return [plain(inner) for inner in value] if isinstance(value, list) else value

    try:
        return plain(list(yaml.load_all(content, Loader)))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise SeqrecError(f"{file} is not valid YAML: {error}") from None


def texts(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each text in a document, after its dotted key. A pod's variable is given as NAME=VALUE."""
    if isinstance(value, str):
        yield _dotted(path), value
    elif isinstance(value, dict) and value.keys() == {"name", "value"}:
        yield _dotted(path), f"{value['name']}={value['value']}"
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(inner, (*path, key))


def schema_problems(document: Any, schema: dict[str, Any]) -> list[str]:
    problems = []
    for error in jsonschema.Draft7Validator(schema).iter_errors(document):
        path, rule = tuple(error.absolute_path), error.validator_value
        if error.validator == "additionalProperties":
            known = error.schema["properties"]
            problems += [unknown(_dotted(path), key, known) for key in error.instance if key not in known]
        elif error.validator == "required":
            problems += [f"{_dotted((*path, key))} is missing" for key in rule if key not in error.instance]
        elif error.validator == "type":
            kinds = [rule] if isinstance(rule, str) else rule
            expected = " or ".join(_TYPES.get(kind, f"of type {kind}") for kind in kinds)
            problems.append(f"{_dotted(path)} must be {expected}")
        elif error.validator == "enum":
            problems.append(f"{_dotted(path)} must be one of: {', '.join(rule)}")
        else:
            problems.append(f"{_dotted(path)} breaks the rule `{error.validator}: {rule}`")
    return list(dict.fromkeys(problems))


def unknown(where: str, name: str, known: Iterable[str], what: str = "key") -> str:
    meant = closest(name, known)
    return f"unknown {what} {name!r} in {where or 'the file'}" + (
        f"; did you mean {meant!r}?" if meant else ""
    )


def closest(name: str, known: Iterable[str]) -> str | None:
    spellings = {word.lower(): word for word in known}
    matches = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.8)
    return spellings[matches[0]] if matches else None


def _dotted(path: tuple[str | int, ...]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")
