"""Normalisation, tokens and the n-gram language model."""
