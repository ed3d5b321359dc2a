"""A user's graphs, read once into a ``dataset``, which hands out a ``problem`` for each fit."""
