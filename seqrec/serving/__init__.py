"""From a trained model to top-k lists."""
