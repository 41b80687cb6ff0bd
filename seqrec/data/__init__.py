"""A dataset to packed batches, with NumPy, Arrow and torch alone."""
