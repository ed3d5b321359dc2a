"""Training one DualGCN for ``fit``, and running it on a whole graph."""
