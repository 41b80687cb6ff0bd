"""Losses on ratings."""
