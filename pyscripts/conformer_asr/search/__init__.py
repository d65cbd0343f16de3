"""From the network's posteriors to token sequences."""
