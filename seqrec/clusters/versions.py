"""Nodes start at different times, and Ray refuses one whose Ray or Python differs from the head's."""

import re
from collections.abc import Mapping

import ray

from seqrec.clusters.findings import ClusterCheck

_RELEASE = r"\d+\.\d+\.\d+"
_PYTHON = "py314"


def check_versions(images: Mapping[str, str], stated: Mapping[str, str], found: ClusterCheck) -> None:
    """Check images, and the Ray versions that the file states otherwise. Each is keyed by its place."""
    rays = dict(stated)
    for where, image in images.items():
        name, _, digest = image.partition("@")
        repository, _, tag = name.rpartition("/")[2].partition(":")
        stock = repository.startswith("ray") and "rayproject/" in name
        if not digest and (not tag or re.search("latest|nightly", tag)):
            found.problems.append(f"{where} is not pinned; give it a fixed tag, such as one naming its Ray")
        elif version := re.search(rf"^({_RELEASE})" if stock else rf"ray-?({_RELEASE})", tag):
            rays[where] = version[1]
        else:
            found.warnings.append(f"the tag of {where} does not name its Ray version, so that is not checked")
        python = re.search(r"\bpy3\d+", tag)
        if python[0] != _PYTHON if python else stock and not digest:
            found.problems.append(f"{where} needs a tag with -{_PYTHON}, for seqrec")

    if len(set(rays.values())) > 1:
        listed = ", ".join(f"{version} in {where}" for where, version in rays.items())
        found.problems.append(f"the Ray versions differ: {listed}")
    series = ray.__version__.rpartition(".")[0]
    for other in sorted({version for version in rays.values() if not version.startswith(f"{series}.")}):
        found.problems.append(f"the cluster runs Ray {other}, but this seqrec needs {series}.x")


def installed_by(commands: Mapping[str, str], found: ClusterCheck) -> dict[str, str]:
    """The version of Ray that each of these commands installs with pip, if it does."""
    versions = {}
    for where, command in commands.items():
        if ray_in := re.search(r"""pip3? install\b[^;&|]*?[\s"']ray(\[[^]]*\])?(?![\w.-])(.*)""", command):
            if pin := re.match(rf"\s*==\s*({_RELEASE})", ray_in[2]):
                versions[where] = pin[1]
            else:
                found.problems.append(
                    f"{where} installs a Ray that is not pinned; use ray=={ray.__version__}"
                )
    return versions
