"""Paths in S3. Credentials come from the standard AWS environment of each process, and stay there.

pyarrow reads, writes, lists and deletes. boto3 does the rest: pyarrow takes a missing bucket for an empty
one, cannot list just one key, and knows nothing of unfinished uploads.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import Any, Self

from pyarrow import fs

from seqrec.errors import ClusterError

RETRIES = 12
"""Pauses double from 25 ms, so a request outlasts an outage of about a minute and a half."""
PART_BYTES = 5 << 20
"""No smaller file is uploaded in parts."""


@dataclass(frozen=True, order=True)
class S3Path:
    """The part of `pathlib.Path` that reading needs."""

    key: str
    """With the bucket in front, as pyarrow takes it."""

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.key}/{name}")

    @property
    def bucket(self) -> str:
        return self.key.partition("/")[0]

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> Self:
        return type(self)(self.key.rpartition("/")[0] or self.key)

    @property
    def filesystem(self) -> fs.FileSystem:
        return _filesystem(self.bucket, _credentials())

    def exists(self) -> bool:
        return self.filesystem.get_file_info(self.key).type != fs.FileType.NotFound

    def is_file(self) -> bool:
        return self.filesystem.get_file_info(self.key).is_file

    def is_dir(self) -> bool:
        return self.filesystem.get_file_info(self.key).type == fs.FileType.Directory

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_file(self.key) as file:
            return file.read()


class Unreachable(ClusterError):
    """S3 may be back in a moment."""


def request(path: S3Path, action: str, **arguments: Any) -> Any:
    """One call through boto3, which fails at once and says why, where pyarrow would keep trying."""
    from botocore import exceptions

    _, client = _connection()
    _credentials()
    try:
        return getattr(client, action)(Bucket=path.bucket, **arguments)
    except (exceptions.ConnectionError, exceptions.HTTPClientError):
        raise Unreachable(
            f"cannot use {path}: {client.meta.endpoint_url} does not answer; "
            "check the network and AWS_ENDPOINT_URL"
        ) from None
    except exceptions.ParamValidationError:
        problem = f"{path.bucket!r} is not a bucket's name"
    except exceptions.BotoCoreError as error:
        problem = str(error)
    except exceptions.ClientError as error:
        code = error.response["Error"]["Code"]
        if error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
            raise Unreachable(f"cannot use {path}: S3 answered {code}; try again") from None
        if code == "NoSuchBucket":
            problem = f"there is no bucket {path.bucket!r}; create it, or check the name and AWS_ENDPOINT_URL"
        else:
            problem = f"S3 answered {code} to {error.operation_name}; check the credentials and their policy"
    raise ClusterError(f"cannot use {path}: {problem}")


def abort_uploads(path: S3Path, older_than: float = 0) -> None:
    """Free the parts of unfinished uploads to a file, or into a folder. They are unseen, but billed."""
    prefix = path.key.partition("/")[2]
    with suppress(ClusterError):  # the credentials need not allow it
        for upload in request(path, "list_multipart_uploads", Prefix=prefix).get("Uploads", []):
            young = older_than and time.time() - upload["Initiated"].timestamp() < older_than
            if not young and f"{path.bucket}/{upload['Key']}/".startswith(f"{path.key}/"):
                request(path, "abort_multipart_upload", Key=upload["Key"], UploadId=upload["UploadId"])


@cache
def _connection() -> tuple[Any, Any]:
    """boto3's session and client."""
    import boto3
    from botocore import config, exceptions

    limits = config.Config(
        connect_timeout=5, read_timeout=20, retries={"max_attempts": 2, "mode": "standard"}
    )
    try:
        session = boto3.Session()
        client = session.client("s3", config=limits)
        if "@" in client.meta.endpoint_url:
            raise ValueError
    except exceptions.BotoCoreError as error:
        raise ClusterError(f"the AWS settings cannot be used: {error}") from None
    except ValueError:  # its text is not repeated, as it may hold a secret
        raise ClusterError("AWS_ENDPOINT_URL must be like https://HOST:PORT, without credentials") from None
    return session, client


def _credentials() -> Any:
    """The current keys, from boto3: with some kinds of profile pyarrow finds none, and signs nothing."""
    from botocore import exceptions

    try:
        if found := _connection()[0].get_credentials():
            return found.get_frozen_credentials()
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise ClusterError(f"the AWS credentials cannot be used: {error}") from None
    raise ClusterError("no AWS credentials; set AWS_PROFILE or the two AWS keys, or give the machine a role")


@lru_cache(maxsize=16)
def _filesystem(bucket: str, keys: Any) -> fs.FileSystem:
    """It holds the keys, so it must never be pickled: paths travel between processes, and this does not."""
    settings = _connection()[1].meta
    if settings.endpoint_url.endswith(".amazonaws.com") and ".vpce." not in settings.endpoint_url:
        place = {"region": fs.resolve_s3_region(bucket)}
    else:
        region = settings.region_name.replace("aws-global", "us-east-1")
        place = {"region": region, "endpoint_override": settings.endpoint_url}
    return fs.S3FileSystem(
        access_key=keys.access_key,
        secret_key=keys.secret_key,
        session_token=keys.token,
        **place,
        connect_timeout=5,
        request_timeout=30,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(RETRIES),
        allow_delayed_open=True,  # a small file is then one request
    )
