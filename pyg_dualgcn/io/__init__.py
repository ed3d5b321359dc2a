"""What the package stores: models, graphs and predictions."""
