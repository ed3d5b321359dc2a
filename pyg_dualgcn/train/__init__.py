"""One training loop, for every recipe, batch size and number of ranks."""
