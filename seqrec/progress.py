"""What training tells the user while it runs. Events are plain data, so they can leave a Ray worker."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Advance:
    epoch: int
    targets: int
    total: int


Event = Advance | str
"""A step forward for the progress bar, or a line to log."""
