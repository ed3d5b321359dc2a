"""How much each input adds to one output, as the gradient times the input.

For a stack of linear maps and ReLUs, these and the biases' terms add up to the output exactly. A
layer norm's divisor is held constant, which makes that true of the residual model too (Ali et al.,
ICML 2022); otherwise the terms would cancel, since a norm ignores the size of its input.
"""

import copy
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.training.network.input_steps import EdgeInputs, hiding_labels
from pyg_dualgcn.training.network.outputs import model_inputs


class Terms(NamedTuple):
    by_node: Tensor
    by_column: Tensor  # Of the features, over all nodes,
    by_step: dict[str, float]  # and of what else the model reads, by its step or its name.


def edge_names(data: Data) -> list[str] | None:
    columns = data.get("columns")
    return columns.get("edge_names") if isinstance(columns, dict) else None


def by_name(names: list[str], terms: Tensor) -> dict[str, float]:
    totals = dict.fromkeys(names, 0.0)
    for name, term in zip(names, terms.tolist(), strict=True):
        totals[name] += term
    return totals


class Attribution:
    """Prepares a model and a graph once, for any number of nodes."""

    def __init__(self, model: DualGCN, data: Data) -> None:
        self.model = copy.deepcopy(model).float().eval().requires_grad_(False)
        for module in self.model.modules():
            if isinstance(module, torch.nn.LayerNorm):
                module.register_forward_hook(_with_constant_divisor)
        rows, self.graph, self.extras = model_inputs(self.model, data)
        self.edge_names = edge_names(data)
        self.x = rows.entries() if rows.is_sparse else rows.to_dense()

    @torch.enable_grad()
    def terms(self, node: int, direction: Tensor) -> Terms:
        """Of ``outputs[node] @ direction``."""
        x, size = self.x, self.x.shape[0]
        values = (x if isinstance(x, Tensor) else x.values).detach().requires_grad_()
        is_own = torch.arange(size, device=values.device) == node
        extras = [
            e.detach().requires_grad_() for e in hiding_labels(self.model, self.extras, is_own)
        ]
        features = values if isinstance(x, Tensor) else x.with_values(values)
        output = self.model.branches(features, [self.graph], extras)[0][node]
        inputs = [values, *extras]
        gradients = torch.autograd.grad(output @ direction.to(output), inputs)
        own, *others = (
            each.detach() * gradient for each, gradient in zip(inputs, gradients, strict=True)
        )

        if isinstance(x, Tensor):
            by_node, by_column = own.sum(1), own.sum(0)
        else:
            by_node = own.new_zeros(size).index_add(0, x.rows, own)
            by_column = own.new_zeros(x.shape[1]).index_add(0, x.cols, own)
        by_step: dict[str, float] = {}
        for step, terms in zip(self.model.input_steps(), others, strict=True):
            if isinstance(step, EdgeInputs):
                by_step |= by_name(step.summaries.names(x.shape[1], self.edge_names), terms.sum(0))
            else:
                by_step[type(step).__name__] = float(terms.sum())
        return Terms(sum((each.sum(1) for each in others), by_node).cpu(), by_column.cpu(), by_step)


def _with_constant_divisor(norm: torch.nn.LayerNorm, inputs: tuple[Tensor], _: Tensor) -> Tensor:
    centred = inputs[0] - inputs[0].mean(-1, keepdim=True)
    scaled = centred * (centred.detach().square().mean(-1, keepdim=True) + norm.eps).rsqrt()
    return (
        scaled * norm.weight if norm.bias is None else torch.addcmul(norm.bias, scaled, norm.weight)
    )
