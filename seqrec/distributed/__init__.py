"""Ray Data and Ray Train. No other package imports Ray."""
