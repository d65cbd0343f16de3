"""Kaldi tables, audio, downloads and the public corpora."""
