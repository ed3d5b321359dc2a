"""A graph from a person's own tables."""
