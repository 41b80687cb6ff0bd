"""Raw logs to Parquet sequences, and sequences to packed batches."""
