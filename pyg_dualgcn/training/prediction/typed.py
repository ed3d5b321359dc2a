"""A model of a typed graph: path summaries, and a blend that reads them."""

from collections.abc import Sequence
from typing import Any

from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.training.prediction.blend import Blend
from pyg_dualgcn.transforms.paths import Summarizer
from pyg_dualgcn.transforms.paths.target import target_store


class TypedBlend(Blend):
    """What :func:`fit` trains on a ``HeteroData``. Use it through :func:`predict`."""

    def __init__(
        self, models: Sequence[Module], shares: Sequence[Sequence[float]], summarizer: Summarizer
    ) -> None:
        super().__init__(models, shares)
        self.summarizer = summarizer

    def embed(self, *arguments: Any, **options: Any) -> DualOutput:
        raise TypeError("For vectors of a typed graph's nodes, use SummarizePaths(target)(data).x")


def summarized(summarizer: Summarizer, data: HeteroData) -> Data:
    graph: Data = summarizer(data)
    graph.target_type, graph.column_paths = summarizer.target, summarizer.column_paths
    if "columns" in data:  # From read_tables.
        graph.columns = data.columns
    return graph


def as_data(model: Module, data: Any) -> Any:
    """The graph as the model's members read it."""
    if not isinstance(model, TypedBlend):
        if isinstance(data, HeteroData):
            raise TypeError("The model was trained on a Data, and cannot read a HeteroData")
        return data
    if isinstance(data, HeteroData):
        return summarized(model.summarizer, data)
    if not (isinstance(data, Data) and "target_type" in data):
        raise TypeError(
            f"The model was trained on a HeteroData, and needs one of the same schema (got "
            f"{type(data).__name__}). For linked tables, use read_tables(..., like=model)"
        )
    return data


def as_labelled_data(data: Any, target: str | None) -> Any:
    """For work that needs no model: a ``HeteroData`` becomes the summaries of its targets."""
    if isinstance(data, HeteroData):
        return summarized(Summarizer.fitted(data, target), data)
    return target_store(data, target)
