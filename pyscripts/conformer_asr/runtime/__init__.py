"""Runs a recogniser on audio, without torch."""
