"""What passes from a model's process back to the HTTP server."""

import json
from typing import Any, NamedTuple, Self


class Reply(NamedTuple):
    status: int
    body: bytes
    cause: str | None = None
    """Of a failure. It is for the log, not for the caller."""

    @classmethod
    def of(cls, content: dict[str, Any], status: int = 200) -> Self:
        return cls(status, json.dumps(content, allow_nan=False, separators=(",", ":")).encode())

    @classmethod
    def error(cls, status: int, message: str) -> Self:
        return cls.of({"error": message}, status)


FAILED = Reply.error(500, "the server failed on this request; its log has the cause")


class Status(NamedTuple):
    model: str | None
    """The name of the folder that is being served."""
    refused: str | None
    """Why that is not the one now published."""
