"""From states to the top k items: exact search, filters and the index."""
