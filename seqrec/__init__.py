"""Train sequential recommenders on Ray."""
