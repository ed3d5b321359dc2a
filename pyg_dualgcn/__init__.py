"""GCN and DualGCN for PyTorch Geometric. The names in ``__all__`` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyg_dualgcn.evaluation.label_nodes import label_nodes
    from pyg_dualgcn.evaluation.run import Run
    from pyg_dualgcn.inference.predict import predict
    from pyg_dualgcn.io.datasets import load_planetoid
    from pyg_dualgcn.io.model import load, save
    from pyg_dualgcn.io.store import open_graph, store_graph
    from pyg_dualgcn.labelling.audit import audit_labels
    from pyg_dualgcn.labelling.explain import explain
    from pyg_dualgcn.labelling.suggest import suggest_labels
    from pyg_dualgcn.linked.read import read_tables
    from pyg_dualgcn.loader.neighbor import DualNeighborLoader
    from pyg_dualgcn.nn.conv import GCNConv, PPMIConv
    from pyg_dualgcn.nn.dualgcn import DualGCN
    from pyg_dualgcn.nn.losses import dual_loss, ramp_up
    from pyg_dualgcn.nn.output import DualOutput
    from pyg_dualgcn.ops.backend import portable
    from pyg_dualgcn.ops.cache import clear_cache
    from pyg_dualgcn.ppmi.build import compute_ppmi
    from pyg_dualgcn.ppmi.embedding import ppmi_embedding
    from pyg_dualgcn.recipe import Recipe
    from pyg_dualgcn.serving.onnx import export_onnx
    from pyg_dualgcn.serving.scorer import Scorer
    from pyg_dualgcn.tables.read import read_graph
    from pyg_dualgcn.train.fit import fit
    from pyg_dualgcn.train.result import FitResult
    from pyg_dualgcn.transforms import AddPPMIEmbedding, PPMITransform
    from pyg_dualgcn.typed.transform import SummarizePaths

__version__ = "0.3.0"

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
    "predict",
    "ramp_up",
    "read_graph",
    "read_tables",
    "save",
    "store_graph",
    "suggest_labels",
]

# Names load on first use: importing torch takes seconds, and `pyg-dualgcn --help` must not.
_MODULES = {
    "evaluation.label_nodes": ["label_nodes"],
    "evaluation.run": ["Run"],
    "linked.read": ["read_tables"],
    "serving.onnx": ["export_onnx"],
    "serving.scorer": ["Scorer"],
    "typed.transform": ["SummarizePaths"],
    "io.datasets": ["load_planetoid"],
    "io.model": ["load", "save"],
    "tables.read": ["read_graph"],
    "io.store": ["open_graph", "store_graph"],
    "labelling.audit": ["audit_labels"],
    "labelling.explain": ["explain"],
    "labelling.suggest": ["suggest_labels"],
    "loader.neighbor": ["DualNeighborLoader"],
    "nn.conv": ["GCNConv", "PPMIConv"],
    "nn.dualgcn": ["DualGCN"],
    "nn.output": ["DualOutput"],
    "nn.losses": ["dual_loss", "ramp_up"],
    "ops.backend": ["portable"],
    "ops.cache": ["clear_cache"],
    "ppmi.build": ["compute_ppmi"],
    "ppmi.embedding": ["ppmi_embedding"],
    "recipe": ["Recipe"],
    "train.fit": ["fit"],
    "train.result": ["FitResult"],
    "inference.predict": ["predict"],
    "transforms": ["AddPPMIEmbedding", "PPMITransform"],
}

if not TYPE_CHECKING:  # A type checker would take every misspelt name for a lazy one.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
