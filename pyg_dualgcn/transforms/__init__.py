"""Transforms, and the computations behind them.

``ppmi`` has the PPMI graph and its embedding, ``paths`` the summaries of a typed graph, and
``features`` the scaling of ``x``.
"""

from pyg_dualgcn.transforms.paths.transform import SummarizePaths
from pyg_dualgcn.transforms.ppmi.attributes import ppmi_of
from pyg_dualgcn.transforms.ppmi.build import compute_ppmi
from pyg_dualgcn.transforms.ppmi.embedding import ppmi_embedding
from pyg_dualgcn.transforms.ppmi.transform import AddPPMIEmbedding, PPMITransform

__all__ = [
    "AddPPMIEmbedding",
    "PPMITransform",
    "SummarizePaths",
    "compute_ppmi",
    "ppmi_embedding",
    "ppmi_of",
]
