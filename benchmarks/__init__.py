"""Timings, each printed beside its yardstick from the same run. docs/results.md has the results."""
