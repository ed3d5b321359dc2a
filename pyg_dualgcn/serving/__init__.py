"""A model in use: new nodes at the cost of their degree, and export to ONNX."""

from pyg_dualgcn.serving.onnx import export_onnx
from pyg_dualgcn.serving.scorer import Scorer

__all__ = ["Scorer", "export_onnx"]
