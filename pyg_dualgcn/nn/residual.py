"""The residual network around the graph layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor
from torch.nn import Module, ModuleList
from torch_geometric.nn.dense.linear import Linear

from pyg_dualgcn.nn.hooks import is_hooked, is_overridden
from pyg_dualgcn.nn.linear import is_bare, project
from pyg_dualgcn.nn.shortcut import block_shortcut
from pyg_dualgcn.nn.stacks import Branch, Layer, Noise
from pyg_dualgcn.ops import dense
from pyg_dualgcn.ops.dropout import drop_entries, drop_rows, dropout
from pyg_dualgcn.ops.matrix import Features
from pyg_dualgcn.ops.prepared import Graph


class LayerNorm(torch.nn.LayerNorm):
    """torch's, by a quicker kernel where one applies."""

    def forward(self, input: Tensor) -> Tensor:
        if dense.suits(input, self.weight):
            return dense.layer_norm(input, self.weight, self.bias, self.eps)
        return super().forward(input)


class ResidualBlock(Module):
    """``h + W₂ dropout(relu(W₁ z + conv(z)))`` with ``z = LayerNorm(h)``, so that a node and its
    neighbours are weighed apart."""

    def __init__(self, channels: int, bias: bool) -> None:
        super().__init__()
        self.norm = LayerNorm(channels, bias=bias)
        self.own = Linear(channels, channels, bias=False)
        self.out = Linear(channels, channels, bias=bias)

    def forward(self, h: Tensor, convolve: Callable[[Tensor], Tensor], rate: float) -> Tensor:
        z = self.norm(h)
        near = convolve(z)
        if near.size(0) < h.size(0):  # The graph is trimmed.
            h, z = h[: len(near)], z[: len(near)]
        return h + project(self.out, dropout(project(self.own, z) + near, rate, relu=True))


class InputStep(Module):
    """Columns that the encoder reads beside the features. ``inputs.steps`` has the kinds."""

    is_dropped = False  # By the input dropout.

    def __init__(self, width: int, hidden_channels: int) -> None:
        super().__init__()
        self.lin = Linear(width, hidden_channels, bias=False)

    def columns(self, graph: Graph, num_nodes: int) -> Tensor:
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
        self, x: Features, extras: Sequence[Tensor], branch: Branch, noise: Noise
    ) -> Tensor:
        """One branch's last hidden layer, which ``head`` turns into outputs."""
        h = project(self.encoder, drop_rows(drop_entries(x, noise.entries), noise.rows))
        for step, columns in zip(self.inputs, extras, strict=True):
            h = h + step(columns, noise.entries)
        for block, layer, graph, conv in zip(self.blocks, *branch, strict=True):
            fused = block_shortcut(block, conv, h, graph, noise.hidden) if _is_bare(block) else None
            h = block(h, partial(_over, graph, layer), noise.hidden) if fused is None else fused
        return cast(Tensor, self.norm(h))

    def reset_parameters(self) -> None:
        for module in self.modules():
            if isinstance(module, Linear | LayerNorm):
                module.reset_parameters()


_FORWARDS = (ResidualBlock.forward, LayerNorm.forward)


def _is_bare(block: Module) -> bool:
    """Whether calling the block runs nothing but the code above."""
    if type(block) is not ResidualBlock or type(block.norm) is not LayerNorm:
        return False
    modules = (block, block.norm)
    is_seen = any(
        is_hooked(each) or is_overridden(each, ("forward",), _FORWARDS) for each in modules
    )
    return not is_seen and is_bare(block.own) and is_bare(block.out)


def _over(graph: Graph, layer: Layer, z: Tensor) -> Tensor:
    return layer(z, graph)
