"""Stage 0: from a corpus or the user's own data to validated data directories, and a report on them."""
