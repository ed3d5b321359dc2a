"""Graphs with several types of nodes and edges, as summaries of the paths from one type."""

from pyg_dualgcn.transforms.paths.summarizer import Summarizer

__all__ = ["Summarizer"]
