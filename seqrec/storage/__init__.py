"""Files and folders, on a disk or in S3, that are either whole or absent."""

# ruff: noqa: F401 (these are the package's names)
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
from seqrec.storage.manifests import Manifest, Record, Stored, kind_of, read_json, write_json
from seqrec.storage.s3 import S3Path
from seqrec.storage.staging import MANIFEST, is_partial, is_vacant, names_in, staged
