"""What a model reads: steps that are fitted to a graph, and saved with the model."""
