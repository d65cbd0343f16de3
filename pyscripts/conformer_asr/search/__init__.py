"""From CTC posteriors to token sequences."""
