"""Rules for both kinds of cluster file."""

import re
from collections.abc import Iterable

from seqrec.clusters.documents import closest, unknown
from seqrec.clusters.findings import ClusterCheck
from seqrec.distributed.internals import start_options

_RESOURCES = ("CPU", "GPU", "TPU", "memory", "object_store_memory")
_SECRET = re.compile(r"""\b(RAY_AUTH_TOKEN|AWS_SECRET_ACCESS_KEY|AWS_SESSION_TOKEN)(=|: )["']?[^\s"'$`]""")


def check_texts(texts: Iterable[tuple[str, str]], found: ClusterCheck) -> None:
    placeholders = set()
    for where, text in texts:
        placeholders.update(re.findall(r"YOUR(?:-[A-Z]+)+", text))
        if secret := _SECRET.search(text):
            found.problems.append(f"{where} holds the value of {secret[1]}; keep secrets out of the file")
        if re.search(r"""RAY_AUTH_MODE(=|: )["']?disabled""", text):
            found.problems.append(f"{where} turns authentication off; remove RAY_AUTH_MODE")
    if placeholders:
        found.warnings.append(f"replace the placeholders {', '.join(sorted(placeholders))}")


def check_node_types(found: ClusterCheck) -> None:
    for node_type in [found.head, *found.workers] if found.head else []:
        for name in node_type.resources:
            if name in _RESOURCES or name.startswith("accelerator_type:"):
                continue
            if closest(name, _RESOURCES):
                found.problems.append(unknown(f"node type {node_type.name}", name, _RESOURCES, "resource"))
            else:
                found.warnings.append(f"no seqrec job asks for the resource {name!r} of {node_type.name}")
    for node_type in found.workers:
        if node_type.count < 1:
            found.warnings.append(f"no node of type {node_type.name} can be started")
        if not node_type.resources.get("CPU") and node_type.name not in found.unstated:
            found.problems.append(f"{node_type.name} offers no CPU, so it will never be started for a job")
    if found.workers and (found.max_workers == 0 or all(node_type.count < 1 for node_type in found.workers)):
        found.problems.append("the cluster cannot scale: its maximum of worker nodes is 0")


def check_limits(name: str, least: int, most: int, found: ClusterCheck) -> None:
    if not 0 <= least <= most:
        found.problems.append(f"{name} must have 0 <= minimum <= maximum nodes, but has {least} and {most}")


def check_start_options(where: str, names: Iterable[str], found: ClusterCheck) -> None:
    """`names` are options of `ray start`, without their dashes."""
    known = start_options()
    found.problems += [
        unknown(where, name, known, "`ray start` option") for name in names if name not in known
    ]
