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
    graph: Graph  # For the first layer,
    later_graph: Graph  # and for the others.
    modules: Sequence[Any] = ()  # What the layers call.


def plain_stack(x: Features, branches: Sequence[Branch], noise: Noise) -> list[Tensor]:
    """The papers' network. Each branch draws its own dropout masks."""
    views = [drop_entries(x, noise.entries) for _ in branches]
    outputs = []
    for view, ((first, *later), graph, later_graph, _) in zip(views, branches, strict=True):
        h = first(drop_rows(view, noise.rows), graph)
        for layer in later:
            h = layer(dropout(h, noise.hidden, relu=True), later_graph)
        outputs.append(h)
    return outputs
