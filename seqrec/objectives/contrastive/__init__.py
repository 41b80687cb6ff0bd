"""Losses that draw two views of a history together."""
