"""The normalised operator ``D^-½ A D^-½`` of a graph: the plain formula and the compiled one."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR, from_entries, symmetrize
from pyg_dualgcn._backend.kernels.normalize import scale_both_sides, with_loops
from pyg_dualgcn._backend.ops.backend import (
    as_array,
    compute_dtype,
    has_kernels,
    is_traced,
    uncompiled,
)
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import Adjacency, is_edge_list, read_edges, tensors_of
from pyg_dualgcn._backend.ops.features import as_csr
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, KernelMatrix, Matrix, from_constant_entries


class Normalization(NamedTuple):
    loop_weight: float = 0.0  # For each node that has no loop; 0 adds none.
    by_degree: bool = True
    reverse: bool = False  # Messages flow from the second row of `edge_index` to the first.
    undirected: bool = False  # Use (A + Aᵀ) / 2.
    prefix: str = ""  # Of the argument names in error messages.
    num_sources: int | None = None  # If they are not the targets. Each side has its own degrees.

    def but(self, **changes: Any) -> "Normalization":
        """``_replace``, which torch 2.7 cannot compile."""
        names = Normalization._fields
        values: list[Any] = [changes.get(name, self[at]) for at, name in enumerate(names)]
        return Normalization(*values)


PPMI = Normalization(prefix="ppmi_")
AS_GIVEN = Normalization(by_degree=False)


def local_rule(undirected: bool, loop_weight: float = 1.0) -> Normalization:
    return Normalization(loop_weight, undirected=undirected)


class NormalizedGraph(NamedTuple):
    csr: CSR  # Row i holds the edges into node i.
    degree: Array  # Before normalisation, loops included.


def normalized_entries(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int,
    rule: Normalization,
    dtype: torch.dtype,
) -> EdgeMatrix:
    """What ``nn.conv`` passes its messages over, in shapes that no value decides, so that it can
    be compiled and exported. A loop that an added one replaces stays, with weight 0."""
    source, target, weight = directed_edges(adjacency, weight, num_nodes, rule)
    weight = torch.ones_like(source, dtype=dtype) if weight is None else weight.to(dtype)
    shape = _shape(num_nodes, rule)

    if rule.loop_weight:
        nodes = torch.arange(num_nodes, device=source.device)
        is_loop = source == target
        # A node keeps the weight of its own loop: of the last, if it has several, as in PyG.
        positions = torch.arange(1, source.size(0) + 1, device=source.device) * is_loop
        own_loop = torch.zeros_like(nodes).scatter_reduce(0, target, positions, "amax")
        loops = torch.cat([weight.new_full((1,), rule.loop_weight), weight])[own_loop]
        source, target = torch.cat([source, nodes]), torch.cat([target, nodes])
        weight = torch.cat([weight.masked_fill(is_loop, 0), loops])

    if rule.by_degree:
        degree = weight.new_zeros(num_nodes).index_add(0, target, weight)
        if rule.undirected:
            degree = degree.index_add(0, source, weight) / 2
        scale = source_scale = inverse_root(degree)
        if rule.num_sources is not None:
            source_scale = inverse_root(weight.new_zeros(shape[1]).index_add(0, source, weight))
        weight = scale[target] * weight * source_scale[source]
    if rule.undirected:
        source, target = torch.cat([source, target]), torch.cat([target, source])
        weight = torch.cat([weight, weight]) / 2
    return EdgeMatrix(target, source, weight, shape)


def inverse_root(degree: Tensor) -> Tensor:
    # Masking before the root keeps the gradient finite where the degree is zero.
    return degree.masked_fill(degree == 0, 1).rsqrt() * (degree > 0)


def _shape(num_nodes: int, rule: Normalization) -> tuple[int, int]:
    return num_nodes, num_nodes if rule.num_sources is None else rule.num_sources


def graph_operator(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int,
    rule: Normalization,
    device: torch.device,
    dtype: torch.dtype,
    cache: TensorCache | None = None,
) -> Matrix:
    """The fastest operator that gives the results and gradients of ``normalized_entries``."""
    dtype = compute_dtype(dtype)
    if is_traced():
        return normalized_entries(adjacency, weight, num_nodes, rule, dtype)
    return _cached_operator(
        adjacency, weight, num_nodes, rule, device, dtype, cache or TensorCache()
    )


@uncompiled
def _cached_operator(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int,
    rule: Normalization,
    device: torch.device,
    dtype: torch.dtype,
    cache: TensorCache,
) -> Matrix:
    tensors = tensors_of(adjacency, weight, rule.prefix)
    for tensor in tensors:
        if tensor is not None and tensor.device != device:
            raise ValueError(
                f"'{rule.prefix}edge_index' or its weights are on {tensor.device} and 'x' is on "
                f"{device}. Move them together with data.to(device)"
            )
    if any(tensor is not None and tensor.requires_grad for tensor in tensors):
        return normalized_entries(adjacency, weight, num_nodes, rule, dtype)

    compiled = has_kernels(device, dtype)

    def build() -> Matrix:
        if compiled:
            return KernelMatrix(normalized_graph(adjacency, weight, num_nodes, rule, cache).csr)
        return from_constant_entries(normalized_entries(adjacency, weight, num_nodes, rule, dtype))

    return cache.get(("operator", rule, num_nodes, dtype, compiled), tensors, build)


def normalized_graph(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int,
    rule: Normalization,
    cache: TensorCache | None = None,
    known: NormalizedGraph | None = None,
) -> NormalizedGraph:
    """The operator as arrays on the host. ``known`` supplies it, for this and later calls."""
    return (cache or TensorCache()).get(
        ("graph", rule, num_nodes),
        tensors_of(adjacency, weight, rule.prefix),
        lambda: known or _build_graph(adjacency, weight, num_nodes, rule),
    )


def normalize_in_place(matrix: CSR) -> NormalizedGraph:
    degree = matrix.row_sums()
    scale = np.divide(1, np.sqrt(degree), out=np.zeros_like(degree), where=degree > 0)
    scale_both_sides(*matrix[:3], scale)
    return NormalizedGraph(matrix, degree)


def directed_edges(
    adjacency: Adjacency, weight: Tensor | None, num_nodes: int, rule: Normalization
) -> tuple[Tensor, Tensor, Tensor | None]:
    sizes = _shape(num_nodes, rule)[:: 1 if rule.reverse else -1]
    edge_index, weight = read_edges(adjacency, weight, sizes, rule.prefix, not rule.by_degree)
    if not rule.reverse:
        return edge_index[0], edge_index[1], weight
    if not is_edge_list(adjacency):
        raise ValueError(
            "flow='target_to_source' does not apply to a sparse adjacency matrix. Pass its "
            "transpose with the default flow"
        )
    return edge_index[1], edge_index[0], weight


def _build_graph(
    adjacency: Adjacency, weight: Tensor | None, num_nodes: int, rule: Normalization
) -> NormalizedGraph:
    if rule.num_sources is not None:
        entries = normalized_entries(adjacency, weight, num_nodes, rule, torch.float32)
        return NormalizedGraph(as_csr(entries), np.ones(num_nodes))
    sources, targets, weight = directed_edges(adjacency, weight, num_nodes, rule)
    source, target = as_array(sources), as_array(targets)
    values = np.ones(len(source), np.float32) if weight is None else as_array(weight.float())
    matrix = from_entries(target, source, values, (num_nodes, num_nodes))
    if rule.loop_weight:
        matrix = with_loops(matrix, rule.loop_weight)
    if rule.undirected:
        matrix = symmetrize(matrix, mean=True)
    if rule.by_degree:
        return normalize_in_place(matrix)
    return NormalizedGraph(matrix, np.ones(num_nodes))
