"""An exact pass for a graph that is trained in mini-batches.

It runs on the host, unless one rank has a GPU with room for it. Each rank computes every layer for
its own range of nodes, and sees the other nodes' rows only to multiply by the graph.
"""

import copy
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.ops.collective import gather
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, Matrix, average_hops, from_csr
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.hooks import is_hooked
from pyg_dualgcn.transforms.features.rows import FeatureRows

Model = TypeVar("Model", bound=torch.nn.Module)
_ENTRY_BYTES, _LAYER_COPIES = 100, 8  # At their peak, while the graph is sorted or a block runs.
_NODE_COST = 20  # A node's dense work takes roughly as long as this many entries of the graph.


def on_host(model: Model) -> Model:
    """In float32 there. The model itself is left as it is."""
    tensors = [each for each in model.state_dict().values() if each.is_floating_point()]
    is_there = all(each.is_cpu and each.dtype == torch.float32 for each in tensors)
    return model if is_there else copy.deepcopy(model).cpu().float()


def has_room(device: torch.device, model: DualGCN, graph: CSR) -> bool:
    """Whether the pass would take under half of a GPU's free memory."""
    if device.type != "cuda":
        return False
    width = max(model.hidden_channels, model.out_channels)
    size = _ENTRY_BYTES * len(graph.indices) + _LAYER_COPIES * 4 * width * graph.num_rows
    return size < torch.cuda.mem_get_info(device)[0] / 2


class SharedPass:
    """The local branch, without gradients. Every rank must make the same calls."""

    def __init__(self, model: DualGCN, features: FeatureRows, graph: CSR, ranks: Ranks) -> None:
        is_observed = torch.tensor([any(map(is_hooked, model.modules()))])
        if ranks.size > 1 and gather(is_observed.int()).any():  # A hook is shown the whole graph.
            ranks = Ranks(0, 1)
        self.model, self.is_alone = model, ranks.size == 1
        first, stop = _own_range(graph, ranks)
        self.own, self.features = slice(first, stop), features.part(range(first, stop))
        rows = from_csr(graph.row_range(first, stop), features.device, torch.float32)
        hops = model.hops and model.hops[0]
        self.graph = Graph(rows if self.is_alone else _OwnRows(rows), hops=hops)

    def __call__(
        self, extras: list[Tensor], hidden: bool = False, nodes: Tensor | None = None
    ) -> Tensor:
        """The outputs of all nodes, or of these, which must ascend."""
        own = self.own
        extras = [columns[own] for columns in extras]
        outputs = self.model.branches(self.features, [self.graph], extras, hidden)[0]
        if nodes is not None and self.is_alone:
            return outputs.index_select(0, nodes)
        if nodes is not None:
            outputs = outputs[nodes[(own.start <= nodes) & (nodes < own.stop)] - own.start]
        return outputs if self.is_alone else gather(outputs)


def scaled_together(ranks: Ranks, features: FeatureRows) -> Tensor:
    (rank, size), count = ranks, features.shape[0]
    own = features.part(range(count * rank // size, count * (rank + 1) // size)).to_dense()
    return own if size == 1 else gather(own)


def _own_range(graph: CSR, ranks: Ranks) -> tuple[int, int]:
    work = graph.indptr + _NODE_COST * np.arange(len(graph.indptr))
    first, stop = np.searchsorted(work, (ranks.rank + np.arange(2)) * work[-1] // ranks.size)
    return int(first), int(stop)


class _OwnRows(Matrix):
    """This rank's rows of the graph. They multiply what all ranks have for their own nodes."""

    def __init__(self, rows: Matrix) -> None:
        self.rows, self.dtype, self.device = rows, rows.dtype, rows.device
        self.shape = (rows.shape[0], rows.shape[0])

    def entries(self) -> EdgeMatrix:
        raise RuntimeError("On several ranks, register module hooks before calling fit")

    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        out = average_hops(lambda x: self.rows.matmul(gather(x)), x, hops)
        return out if bias is None else out.add_(bias)
