"""A branch: the layers, and what stands between them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor

from pyg_dualgcn.ops.dropout import drop_entries, drop_rows, dropout
from pyg_dualgcn.ops.matrix import Features
from pyg_dualgcn.ops.prepared import Graph

Layer: TypeAlias = Callable[[Features, Graph], Tensor]


class Noise(NamedTuple):
    """Dropout rates: on the features' entries, on their rows, and on hidden units."""

    entries: float = 0.0
    rows: float = 0.0
    hidden: float = 0.0


class Branch(NamedTuple):
    layers: Sequence[Layer]
    graphs: Sequence[Graph]  # One for each layer.
    modules: Sequence[Any] = ()  # What the layers call.


def plain_stack(x: Features, branches: Sequence[Branch], noise: Noise) -> list[Tensor]:
    """The papers' network. Each branch draws its own dropout masks."""
    views = [drop_entries(x, noise.entries) for _ in branches]
    outputs = []
    for view, (layers, graphs, _) in zip(views, branches, strict=True):
        h = layers[0](drop_rows(view, noise.rows), graphs[0])
        for layer, graph in zip(layers[1:], graphs[1:], strict=True):
            h = layer(dropout(h, noise.hidden, relu=True), graph)
        outputs.append(h)
    return outputs
