"""Judging finished runs: comparisons, and report.html."""
