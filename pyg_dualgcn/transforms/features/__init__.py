"""Node features: their ``scaling``, and their scaled ``rows`` a few at a time."""
