"""The error that is the user's to fix."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class SeqrecError(Exception):
    """A mistake in the input or the settings. The message names the cause and the fix."""


class Diverged(SeqrecError):
    """Training left the range of floating point. Resuming would only repeat that."""

    def __str__(self) -> str:
        return f"{self.args[0]}; train with a lower train.learning_rate"


class ClusterError(SeqrecError):
    """The cluster or the storage is at fault, so any other model would fail alike."""


def listed(names: Sequence[str], limit: int = 30) -> str:
    return ", ".join(repr(name[:60]) for name in names[:limit]) + (", ..." if len(names) > limit else "")


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Put around the imports that need this extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SeqrecError(
            f"{error.name} is not installed; install the extra with: pip install 'seqrec[{name}]'"
        ) from None
