"""GCN and DualGCN for PyTorch Geometric. The names in ``__all__`` are the public interface."""

from typing import TYPE_CHECKING

from pyg_dualgcn._backend.lazy import lazy_names

if TYPE_CHECKING:
    from pyg_dualgcn._backend.ops.backend import portable
    from pyg_dualgcn._backend.ops.cache import clear_cache
    from pyg_dualgcn.io import load_planetoid, open_graph, read_graph, read_tables, store_graph
    from pyg_dualgcn.loader import DualNeighborLoader
    from pyg_dualgcn.nn import DualGCN, DualOutput, GCNConv, PPMIConv, dual_loss, ramp_up
    from pyg_dualgcn.serving import Scorer, export_onnx
    from pyg_dualgcn.tools import Run, audit_labels, explain, label_nodes, suggest_labels
    from pyg_dualgcn.training import FitResult, Recipe, fit, load, predict, save
    from pyg_dualgcn.transforms import (
        AddPPMIEmbedding,
        PPMITransform,
        SummarizePaths,
        compute_ppmi,
        ppmi_embedding,
        ppmi_of,
    )
else:  # A type checker would take every misspelt name for a lazy one.
    __getattr__ = lazy_names(
        __name__,
        {
            "_backend.ops.backend": ["portable"],
            "_backend.ops.cache": ["clear_cache"],
            "transforms": [
                "AddPPMIEmbedding",
                "PPMITransform",
                "SummarizePaths",
                "compute_ppmi",
                "ppmi_embedding",
                "ppmi_of",
            ],
            "nn": ["DualGCN", "DualOutput", "GCNConv", "PPMIConv", "dual_loss", "ramp_up"],
            "loader": ["DualNeighborLoader"],
            "io": ["load_planetoid", "open_graph", "read_graph", "read_tables", "store_graph"],
            "training": ["FitResult", "Recipe", "fit", "load", "predict", "save"],
            "serving": ["Scorer", "export_onnx"],
            "tools": ["Run", "audit_labels", "explain", "label_nodes", "suggest_labels"],
        },
    )

__version__ = "0.4.0"

__all__ = [
    "AddPPMIEmbedding",
    "DualGCN",
    "DualNeighborLoader",
    "DualOutput",
    "FitResult",
    "GCNConv",
    "PPMIConv",
    "PPMITransform",
    "Recipe",
    "Run",
    "Scorer",
    "SummarizePaths",
    "audit_labels",
    "clear_cache",
    "compute_ppmi",
    "dual_loss",
    "explain",
    "export_onnx",
    "fit",
    "label_nodes",
    "load",
    "load_planetoid",
    "open_graph",
    "portable",
    "ppmi_embedding",
    "ppmi_of",
    "predict",
    "ramp_up",
    "read_graph",
    "read_tables",
    "save",
    "store_graph",
    "suggest_labels",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
