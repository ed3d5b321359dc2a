"""A weighted mean of several models, of any kinds."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.tasks.registry import task_of
from pyg_dualgcn.training.candidates.base import Keeps, Predictor
from pyg_dualgcn.training.candidates.registry import predictor_of
from pyg_dualgcn.training.prediction.nodes import graph_code, has_same_features

Member: TypeAlias = tuple[Predictor, float, float]  # With its weight and temperature.


class Blend(torch.nn.Module):
    """What the recipe ``"best"`` trains. Use it through :func:`predict`.

    Args:
        models: On a graph that some cannot serve, the first takes their place.
        shares: Each model's weight, and the temperature that calibrates it.
        graph: In format version 2, what ``metadata["training_graph"]["edges"]`` now holds.
    """

    def __init__(
        self, models: Sequence[Module], shares: Sequence[Sequence[float]], graph: str | None = None
    ) -> None:
        super().__init__()
        self.members = torch.nn.ModuleList(models)
        self.shares = [(weight, temperature) for weight, temperature in shares]
        self.graph = graph
        self.metadata: dict[str, Any] = {}
        self.eval()

    @property
    def models(self) -> list[Any]:
        return list(self.members)

    @property
    def keeps(self) -> Keeps:
        kept = [predictor_of(model).keeps for model in self.members]
        return "labels" if "labels" in kept else "nodes" if "nodes" in kept else "nothing"

    def forward(self, *arguments: object) -> Tensor:
        raise TypeError("A blend has no single pair of branches. Use predict(model, data)")

    def embed(self, *arguments: Any, **options: Any) -> DualOutput:
        """That of the first model."""
        first: DualGCN = self.models[0]
        first.metadata = self.metadata  # So that it takes the data that `fit` took.
        return first.embed(*arguments, **options)

    def members_for(self, data: Data) -> list[Member]:
        """The models that count on this graph."""
        predictors, weights = list(map(predictor_of, self.members)), [w for w, _ in self.shares]
        trained = self.metadata.get("training_graph", {"edges": self.graph})
        same_edges = self.keeps != "nothing" and graph_code(data) == trained["edges"]
        has_labels = same_edges and has_same_features(trained, data)
        # Without features, every model is of one graph, and `x` says which of its nodes these are.
        has_nodes = same_edges or predictors[0].keeps == "nodes" or "node_ids" in self.metadata
        serves = {"nothing": True, "nodes": has_nodes, "labels": has_labels}
        if lost := [n for n, each in enumerate(predictors) if n and not serves[each.keeps]]:
            other = "features" if same_edges else "nodes and edges"
            warn(
                f"These are not the {other} that the blend was trained on. The "
                f"{sum(weights[n] for n in lost):.0%} of it that reads that graph's known labels "
                f"or embedding cannot be used, so expect the accuracy of 'tuned'. To use them, "
                f"fit again on this graph"
            )
        for number in lost:
            weights[0], weights[number] = weights[0] + weights[number], 0.0
        members = zip(predictors, weights, self.shares, strict=True)
        return [(each, weight, share[1]) for each, weight, share in members if weight]

    def outputs(self, data: Data, ranks: Ranks | None = None) -> Tensor:
        device = next(self.parameters(), torch.empty(0)).device
        return self.mixed(self.members_for(data), lambda each: each.outputs(data, ranks).to(device))

    def mixed(self, members: list[Member], outputs_of: Callable[[Predictor], Tensor]) -> Tensor:
        task = task_of(self.metadata)
        parts = [
            weight * task.activate(outputs_of(each) / temperature)
            for each, weight, temperature in members
        ]
        return task.link(sum(parts[1:], parts[0]))


def members_of(model: DualGCN | Blend, data: Data) -> list[Member]:
    return model.members_for(data) if isinstance(model, Blend) else [(predictor_of(model), 1, 1)]


def first_model(model: DualGCN | Blend) -> Any:
    """Of a blend on a ``Data``, the ``DualGCN`` that ``"tuned"`` would have kept."""
    return model.models[0] if isinstance(model, Blend) else model


def as_model(model: object) -> DualGCN | Blend:
    """From a model, or the result of ``fit``."""
    found = model if isinstance(model, DualGCN | Blend) else getattr(model, "model", None)
    if not isinstance(found, DualGCN | Blend):
        raise TypeError(f"'model' must be a DualGCN or a FitResult (got {type(model).__name__})")
    return found
