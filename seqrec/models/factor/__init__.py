"""Models with a vector for each user, and the rating baselines."""
