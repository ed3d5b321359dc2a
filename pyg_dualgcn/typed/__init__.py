"""Graphs with several types of nodes and edges, as summaries of the paths from one type."""

from pyg_dualgcn.typed.summarizer import Summarizer

__all__ = ["Summarizer"]
