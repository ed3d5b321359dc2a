"""The PPMI graph of random walks, built one row at a time."""
