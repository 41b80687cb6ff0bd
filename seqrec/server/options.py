"""The options of the HTTP server."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from seqrec.options import Flag, Options


class ServeOptions(Options):
    """The server."""

    host: Annotated[str, Flag("HOST")] = Field("127.0.0.1", min_length=1)
    """The address to listen on."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on; 0 takes a free one."""
    replicas: PositiveInt = 1
    """Copies of the model, a core each."""
    max_batch: PositiveInt = 64
    """The most requests scored together."""
    max_queue: PositiveInt = 1000
    """The most requests that may wait."""
    max_body: PositiveInt = 1 << 20
    """The most bytes in a request."""
    max_history: PositiveInt = 5000
    """The most events in a request."""
    max_k: PositiveInt = 1000
    """The longest list."""
    timeout: PositiveFloat = 10
    """Seconds after which a request gets a 503."""
    poll: PositiveFloat = 5
    """Seconds between looks for a newer model."""
