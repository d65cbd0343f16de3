"""The training loop, its batches, optimizer and checkpoints."""
