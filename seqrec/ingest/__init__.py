"""Raw logs and item files to a dataset."""
