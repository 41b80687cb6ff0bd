"""Networks that read a history in order."""
