"""A branch: the layers, and what stands between them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor

from pyg_dualgcn._backend.ops.dropout import drop_entries, drop_rows, dropout
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph

Layer: TypeAlias = Callable[[Features], Tensor]


class DropoutRates(NamedTuple):
    entries: float = 0.0  # Of the features,
    rows: float = 0.0  # their whole rows,
    hidden: float = 0.0  # and the hidden units.


class Branch(NamedTuple):
    convs: Sequence[Any]
    graphs: Sequence[Graph]  # One for each layer.


def plain_stack(
    x: Features, stacks: Sequence[Sequence[Layer]], rates: DropoutRates
) -> list[Tensor]:
    """The papers' network. Each branch draws its own dropout masks."""
    views = [drop_entries(x, rates.entries) for _ in stacks]
    outputs = []
    for view, (first, *later) in zip(views, stacks, strict=True):
        h = first(drop_rows(view, rates.rows))
        for layer in later:
            h = layer(dropout(h, rates.hidden, relu=True))
        outputs.append(h)
    return outputs
