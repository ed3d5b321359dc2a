"""Graphs from files.

``graph`` reads a table of nodes and one of edges, and ``linked`` tables that refer to each other.
Both build on ``tables``, which has the file formats. ``store`` keeps a graph on disk.
"""

from pyg_dualgcn.io.datasets import load_planetoid
from pyg_dualgcn.io.graph.read import read_graph
from pyg_dualgcn.io.linked.read import read_tables
from pyg_dualgcn.io.store import open_graph, store_graph

__all__ = ["load_planetoid", "open_graph", "read_graph", "read_tables", "store_graph"]
