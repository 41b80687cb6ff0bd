"""What is stored of a model, a run and a publication."""
