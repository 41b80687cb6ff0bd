"""Timings, each printed beside its yardstick from the same run. docs/performance.md has the results."""
