"""Mini-batches over two graphs."""

from pyg_dualgcn.loader.neighbor import DualNeighborLoader

__all__ = ["DualNeighborLoader"]
