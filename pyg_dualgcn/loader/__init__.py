"""Mini-batches over two graphs."""
