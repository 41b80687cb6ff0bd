"""A finished run, answering in the user's ids."""
