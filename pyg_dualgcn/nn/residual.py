"""The residual network around the graph layers."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.nn import Module, ModuleList
from torch_geometric.nn.dense.linear import Linear

from pyg_dualgcn._backend.ops import dense
from pyg_dualgcn._backend.ops.dropout import drop_entries, drop_rows, dropout
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.calling import Layer, layers_of
from pyg_dualgcn.nn.fused import Branch, DropoutRates, fused_blocks
from pyg_dualgcn.nn.hooks import fusible
from pyg_dualgcn.nn.linear import project
from pyg_dualgcn.transforms.fitted import FittedStep


@fusible
class LayerNorm(torch.nn.LayerNorm):
    """torch's, by a quicker kernel where one applies."""

    def forward(self, input: Tensor) -> Tensor:
        if dense.suits(input, self.weight):
            return dense.layer_norm(input, self.weight, self.bias, self.eps)
        return super().forward(input)


@fusible
class ResidualBlock(Module):
    """``h + W₂ dropout(relu(W₁ z + conv(z)))`` with ``z = LayerNorm(h)``, so that a node and its
    neighbours are weighed apart."""

    def __init__(self, channels: int, bias: bool) -> None:
        super().__init__()
        self.norm = LayerNorm(channels, bias=bias)
        self.own = Linear(channels, channels, bias=False)
        self.out = Linear(channels, channels, bias=bias)

    def forward(self, h: Tensor, conv: Layer, rate: float) -> Tensor:
        z = self.norm(h)
        near = conv(z)
        if near.size(0) < h.size(0):  # The graph is trimmed.
            h, z = h[: len(near)], z[: len(near)]
        return h + project(self.out, dropout(project(self.own, z) + near, rate, relu=True))


class InputStep(FittedStep):
    """Columns that the encoder reads beside the features. ``fit`` chooses them."""

    is_dropped = False  # By the input dropout.
    reads_edge_attr = False

    def __init__(self, width: int, hidden_channels: int, *buffers: str) -> None:
        super().__init__(*buffers)
        self.lin = Linear(width, hidden_channels, bias=False)

    def columns(self, graph: Graph, x: Features) -> Tensor:
        raise NotImplementedError

    def forward(self, columns: Tensor, rate: float) -> Tensor:
        return project(self.lin, dropout(columns, rate) if self.is_dropped else columns)


class ResidualTrunk(Module):
    """An encoder, a block for each graph layer, a norm and a head."""

    def __init__(self, widths: tuple[int, int, int], num_blocks: int, bias: bool) -> None:
        super().__init__()
        in_channels, hidden_channels, out_channels = widths
        self.encoder = Linear(in_channels, hidden_channels, bias=bias)
        self.inputs = ModuleList()
        self.blocks = ModuleList(ResidualBlock(hidden_channels, bias) for _ in range(num_blocks))
        self.norm = LayerNorm(hidden_channels, bias=bias)
        self.head = Linear(hidden_channels, out_channels, bias=bias)

    def forward(
        self, x: Features, extras: Sequence[Tensor], branch: Branch, rates: DropoutRates
    ) -> Tensor:
        """One branch's last hidden layer, which ``head`` turns into outputs."""
        h = project(self.encoder, drop_rows(drop_entries(x, rates.entries), rates.rows))
        for step, columns in zip(self.inputs, extras, strict=True):
            h = h + step(columns, rates.entries)
        if (fused := fused_blocks(self.blocks, branch, h, rates.hidden)) is not None:
            return cast(Tensor, self.norm(fused))
        for block, layer in zip(self.blocks, layers_of(branch), strict=True):
            h = block(h, layer, rates.hidden)
        return cast(Tensor, self.norm(h))

    def reset_parameters(self) -> None:
        for module in self.modules():
            if isinstance(module, Linear | LayerNorm):
                module.reset_parameters()
