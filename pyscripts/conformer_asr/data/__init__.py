"""Kaldi tables and data directories, audio and stored features."""
