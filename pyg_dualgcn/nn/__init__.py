"""Layers, the model and its loss."""
