"""Sizes above what real logs hold. Input past one of them is refused."""

MAX_LINE = 1_000_000  # characters
MAX_ID_LENGTH = 1_000  # characters
MAX_HISTORY = 1_000_000  # events of one user
