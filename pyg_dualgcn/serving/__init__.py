"""A model in use: new nodes at the cost of their degree, and export to ONNX."""
