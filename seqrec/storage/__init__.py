"""Files and folders, on a disk or in S3, that are either whole or absent."""

from seqrec.storage.locations import (
    Location,
    PathLike,
    check_access,
    listing,
    local_copy,
    open_input,
    overwrite,
    remove,
    resolve,
)
from seqrec.storage.manifests import (
    Manifest,
    Record,
    Stored,
    kind_of,
    read_json,
    write_json,
)
from seqrec.storage.s3 import S3Path
from seqrec.storage.staging import MANIFEST, is_partial, is_vacant, names_in, staged

__all__ = [
    "MANIFEST",
    "Location",
    "Manifest",
    "PathLike",
    "Record",
    "S3Path",
    "Stored",
    "check_access",
    "is_partial",
    "is_vacant",
    "kind_of",
    "listing",
    "local_copy",
    "names_in",
    "open_input",
    "overwrite",
    "read_json",
    "remove",
    "resolve",
    "staged",
    "write_json",
]
