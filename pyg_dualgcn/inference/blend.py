"""A weighted mean of several models."""

import warnings
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.inputs.steps import NodeTable
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.ops.backend import as_array
from pyg_dualgcn.ops.edges import adjacency_of, read_edges
from pyg_dualgcn.tasks.registry import task_of


class Blend(torch.nn.Module):
    """What the recipe ``"best"`` trains. Use it through :func:`predict`.

    Args:
        models: The first must read nothing but features and edges.
        shares: Each model's weight, and the temperature that calibrates it.
        graph: The ``graph_code`` of the graph whose labels or embedding the others may read.
    """

    def __init__(
        self, models: Sequence[DualGCN], shares: Sequence[Sequence[float]], graph: str
    ) -> None:
        super().__init__()
        self.members = torch.nn.ModuleList(models)
        self.shares = [(weight, temperature) for weight, temperature in shares]
        self.graph = graph
        self.metadata: dict[str, Any] = {}
        self.eval()

    @property
    def models(self) -> list[DualGCN]:
        return list(self.members)  # type: ignore[arg-type]

    def forward(self, *arguments: object) -> Tensor:
        raise TypeError("A blend has no single pair of branches. Use predict(model, data)")

    def embed(self, *arguments: Any, **options: Any) -> DualOutput:
        """That of the first model."""
        self.models[0].metadata = self.metadata  # So that it takes the data that `fit` took.
        return self.models[0].embed(*arguments, **options)

    def members_for(self, data: Data) -> list[tuple[DualGCN, float, float]]:
        """The models that count on this graph, with their weights and temperatures."""
        weights = [weight for weight, _ in self.shares]
        is_tied = [
            any(isinstance(step, NodeTable) for step in model.input_steps())
            for model in self.models
        ]
        if any(is_tied) and graph_code(data) != self.graph:
            # Their share goes to the best of the models that can do without.
            lost = sum(weight for weight, tied in zip(weights, is_tied, strict=True) if tied)
            weights = [0 if tied else weight for weight, tied in zip(weights, is_tied, strict=True)]
            weights[0] += lost
            warnings.warn(
                f"These are not the nodes and edges, in the same order of nodes, that the blend "
                f"was trained on. The {lost:.0%} of it that reads that graph's known labels or "
                f"embedding cannot be used, so expect the accuracy of 'tuned'. To use them, fit "
                f"again on this graph",
                stacklevel=5,
            )
        members = zip(self.models, weights, self.shares, strict=True)
        return [(model, weight, share[1]) for model, weight, share in members if weight]

    def combine(self, data: Data, outputs_of: Callable[[DualGCN, Data], Tensor]) -> Tensor:
        task = task_of(self.metadata)
        parts = [
            weight * task.activate(outputs_of(model, data) / temperature)
            for model, weight, temperature in self.members_for(data)
        ]
        return task.link(sum(parts[1:], parts[0]))


def graph_code(data: Data) -> str:
    """The same for the same numbered nodes and edges, in whatever form and order the edges come."""
    index, _ = read_edges(*adjacency_of(data), data.num_nodes)
    codes = (index[0] * data.num_nodes + index[1]).sort().values
    return f"{data.num_nodes} nodes, crc32 {zlib.crc32(as_array(codes).data):08x}"


def first_model(model: DualGCN | Blend) -> DualGCN:
    """Of a blend, the one that ``"tuned"`` would have kept."""
    return model.models[0] if isinstance(model, Blend) else model


def as_model(model: object) -> DualGCN | Blend:
    """From a model, or the result of ``fit``."""
    found = model if isinstance(model, DualGCN | Blend) else getattr(model, "model", None)
    if not isinstance(found, DualGCN | Blend):
        raise TypeError(f"'model' must be a DualGCN or a FitResult (got {type(model).__name__})")
    return found
