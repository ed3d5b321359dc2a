"""An exact pass for a graph that is trained in mini-batches.

It runs on the host, so that a GPU holds no more than a batch, and the ranks divide its products.
"""

import copy

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._kernels.csr import CSR
from pyg_dualgcn.inputs.rows import FeatureRows
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.ops.collective import gather
from pyg_dualgcn.ops.matrix import EdgeMatrix, Matrix, average_hops, from_csr
from pyg_dualgcn.ops.prepared import Graph
from pyg_dualgcn.problem.ranks import Ranks

HOST = torch.device("cpu")


def on_host(model: DualGCN) -> DualGCN:
    return model if next(model.parameters()).is_cpu else copy.deepcopy(model).cpu()


def shared_inputs(
    model: DualGCN, features: FeatureRows, graph: CSR, ranks: Ranks
) -> tuple[Matrix, Graph]:
    """For ``model.branches`` without gradients. Every rank must make the same calls."""
    hops, whole = model.hops and model.hops[0], from_csr(graph, HOST, torch.float32)
    if ranks.size == 1:
        return features, Graph(whole, hops=hops)
    rank, size = ranks
    nodes = range(graph.num_rows * rank // size, graph.num_rows * (rank + 1) // size)
    # A row of the graph costs as much as it has entries.
    cuts = np.searchsorted(graph.indptr, np.arange(size) * graph.indptr[-1] // size)
    first, stop = [*cuts, graph.num_rows][rank : rank + 2]
    own = from_csr(graph.row_range(first, stop), HOST, torch.float32)
    return _Shared(features, features.part(nodes)), Graph(_Shared(whole, own), hops=hops)


class _Shared(Matrix):
    """This rank multiplies by its ``own`` rows of the matrix, and gets the rest from the others."""

    def __init__(self, whole: Matrix, own: Matrix) -> None:
        self.whole, self.own = whole, own
        self.shape, self.dtype, self.device = whole.shape, whole.dtype, whole.device

    def entries(self) -> EdgeMatrix:
        return self.whole.entries()

    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        out = average_hops(lambda x: gather(self.own.matmul(x)), x, hops)
        return out if bias is None else out.add_(bias)
