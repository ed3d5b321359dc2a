"""Graphs from files.

``tables`` reads a table of nodes and one of edges, ``linked`` tables that refer to each other,
and ``store`` keeps a graph on disk.
"""

from pyg_dualgcn.io.datasets import load_planetoid
from pyg_dualgcn.io.linked.read import read_tables
from pyg_dualgcn.io.store import open_graph, store_graph
from pyg_dualgcn.io.tables.read import read_graph

__all__ = ["load_planetoid", "open_graph", "read_graph", "read_tables", "store_graph"]
