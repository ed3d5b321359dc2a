"""A user's graphs, labels and masks: checking them, joining them and splitting them."""
