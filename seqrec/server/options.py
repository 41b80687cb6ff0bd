"""The settings of the HTTP server."""

from pydantic import Field, PositiveFloat, PositiveInt

from seqrec.settings import Settings


class ServeOptions(Settings):
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65535)
    replicas: PositiveInt = 1
    max_batch: PositiveInt = 64
    max_queue: PositiveInt = 1000
    max_body: PositiveInt = 1 << 20
    max_history: PositiveInt = 5000
    max_k: PositiveInt = 1000
    timeout: PositiveFloat = 10
    poll: PositiveFloat = 5
