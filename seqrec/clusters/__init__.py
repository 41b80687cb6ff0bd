"""Checking a cluster file without a cloud: nothing here touches the network."""

from typing import Any

from seqrec import storage
from seqrec.clusters import kuberay, launcher
from seqrec.clusters.documents import read_documents, texts
from seqrec.clusters.findings import ClusterCheck
from seqrec.clusters.rules import check_node_types, check_texts
from seqrec.errors import SeqrecError


def check_file(path: storage.PathLike) -> ClusterCheck:
    """What is wrong with a file for `ray up` or for KubeRay, and the nodes that it describes."""
    clusters = [document for document in read_documents(path) if _is_cluster(document)]
    if not clusters:
        raise SeqrecError(f"{path} is neither a file for `ray up` nor a KubeRay RayCluster or RayJob")
    if len(clusters) > 1:
        raise SeqrecError(f"{path} describes {len(clusters)} clusters; put each in a file of its own")
    found = ClusterCheck()
    (kuberay if "kind" in clusters[0] else launcher).check(clusters[0], found)
    check_texts(texts(clusters[0]), found)
    check_node_types(found)
    return found


def _is_cluster(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    return document.get("kind") in ("RayCluster", "RayJob") or (
        "kind" not in document
        and bool(document.keys() & {"cluster_name", "provider", "available_node_types"})
    )
