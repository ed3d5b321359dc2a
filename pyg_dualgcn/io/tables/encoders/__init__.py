"""One encoder for each type of feature column."""
