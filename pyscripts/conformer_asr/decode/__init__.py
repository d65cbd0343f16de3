"""Runs a trained model over a data directory, and tunes its search."""
