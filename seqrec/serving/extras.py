"""The message for an extra that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from seqrec.errors import SeqrecError


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Put around the imports that need it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SeqrecError(
            f"{error.name} is not installed; install the extra with: pip install 'seqrec[{name}]'"
        ) from None
