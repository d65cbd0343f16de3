"""Alignment, error rates and reports."""
