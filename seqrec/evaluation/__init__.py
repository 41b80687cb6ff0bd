"""Metrics on held-out events."""
