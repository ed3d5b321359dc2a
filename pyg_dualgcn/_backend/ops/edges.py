"""Reading every form of adjacency as one checked list of edges."""

from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
from torch_geometric.typing import SparseTensor

from pyg_dualgcn._backend.ops.backend import is_compiled, is_transformed, uncompiled

Adjacency: TypeAlias = Any  # Tensor, EdgeIndex, a torch sparse tensor or a SparseTensor.

MAX_NODES = 2**31 - 1
_ID_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def check_data(data: object) -> None:
    if not isinstance(data, Data):
        raise TypeError(
            f"'data' must be a torch_geometric.data.Data with one node type (got "
            f"{type(data).__name__}). Take one graph of a dataset with dataset[0]. Give "
            f"HeteroData to fit, or turn it into Data with SummarizePaths(target)"
        )


def adjacency_of(data: Data) -> tuple[Adjacency, Tensor | None]:
    """The ordinary edges of ``data`` and their weights."""
    check_data(data)
    fields = data.to_dict()
    for name in ("edge_index", "adj_t"):
        if name in fields:
            return fields[name], fields.get("edge_weight")
    raise ValueError(
        "'data' has neither 'edge_index' nor 'adj_t'. For a graph with no edges, set "
        "data.edge_index = torch.empty(2, 0, dtype=torch.long)"
    )


def check_no_stray_weights(data: Data) -> None:
    """PyG's ``GDC`` leaves its weights in ``edge_attr``, where other data has a feature."""
    column = data.get("edge_attr")
    is_number = isinstance(column, Tensor) and column.dim() == 1 and column.is_floating_point()
    if is_number and "edge_weight" not in data:
        raise ValueError(
            "data.edge_attr has one number for each edge, as after GDC, and the weights are read "
            "from data.edge_weight. If these are weights, set data.edge_weight = data.edge_attr. "
            "If not, make them a column with data.edge_attr = data.edge_attr.unsqueeze(1)"
        )


def is_edge_list(adjacency: Adjacency) -> bool:
    return isinstance(adjacency, Tensor) and adjacency.layout == torch.strided


def tensors_of(
    adjacency: Adjacency, weight: Tensor | None, prefix: str = ""
) -> list[Tensor | None]:
    """The tensors whose identity stands for a graph."""
    if weight is not None and not isinstance(weight, Tensor):
        raise TypeError(f"'{prefix}edge_weight' must be a Tensor (got {type(weight).__name__})")
    if isinstance(adjacency, EdgeIndex):
        return [adjacency.as_tensor(), weight]
    if isinstance(adjacency, Tensor):
        return [adjacency, weight]
    if isinstance(adjacency, SparseTensor):
        return [*adjacency.csr(), weight]
    raise TypeError(
        f"'{prefix}edge_index' must be a Tensor of shape [2, num_edges] or a sparse adjacency "
        f"matrix (got {type(adjacency).__name__})"
    )


def read_edges(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int | tuple[int, ...],
    prefix: str = "",
    signed: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """An int64 ``edge_index`` and its weights, safe for a kernel to read. A pair of counts is
    for the nodes of its first and second row."""
    if torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():  # type: ignore[attr-defined, no-untyped-call]
        raise RuntimeError(
            "The legacy ONNX exporter computes sums over edges wrongly. Use "
            "pyg_dualgcn.export_onnx, or torch.onnx.export(..., dynamo=True)"
        )
    sizes = list(num_nodes) if isinstance(num_nodes, tuple) else [num_nodes, num_nodes]
    tensors_of(adjacency, weight, prefix)
    if isinstance(adjacency, EdgeIndex):
        adjacency = adjacency.as_tensor()
    elif not is_edge_list(adjacency):
        adjacency, weight = _unpack_sparse(adjacency, weight, sizes, prefix)
    _check_shapes(adjacency, weight, prefix)
    edge_index = adjacency.long()
    if is_compiled():
        constant = None if weight is None else weight.detach()
        edge_index = edge_index + _check_compiled(edge_index, constant, sizes, prefix, signed)
    elif not is_transformed():
        _check_values(edge_index, weight, sizes, prefix, signed)
    return edge_index, weight


def usual_weight(weight: Tensor | None) -> float:
    """The median of the positive weights, which stands for their unit."""
    if weight is None or not (weight > 0).any():
        return 1.0
    return float(weight.detach()[weight > 0].float().median())


def weight_unit(data: Data) -> float:
    adjacency, weight = adjacency_of(data)
    if weight is None and is_edge_list(adjacency):
        return 1.0
    return usual_weight(read_edges(adjacency, weight, data.num_nodes)[1])


@uncompiled
def _unpack_sparse(
    adj_t: Adjacency, weight: Tensor | None, sizes: list[int], prefix: str
) -> tuple[Tensor, Tensor | None]:
    if weight is not None:
        raise ValueError(
            f"'{prefix}edge_weight' cannot be given beside a sparse adjacency matrix. Store the "
            f"weights as the matrix's values"
        )
    shape = list(adj_t.shape if isinstance(adj_t, Tensor) else adj_t.sizes())
    if shape != sizes[::-1]:
        raise ValueError(
            f"A sparse '{prefix}edge_index' must have shape {sizes[::-1]}, a row for each target "
            f"and a column for each source (got {shape})"
        )
    if isinstance(adj_t, Tensor):
        target, source, values = sparse_entries(adj_t, f"{prefix}edge_index")
    else:
        target, source, values = adj_t.coo()
    return torch.stack([source, target]), values


def sparse_entries(matrix: Tensor, name: str) -> tuple[Tensor, Tensor, Tensor]:
    """Rows, columns and values of a torch sparse matrix, whose indices torch never checked."""
    try:
        if matrix.is_sparse:
            parts = matrix._indices(), matrix.detach()._values()  # noqa: SLF001
            torch.sparse_coo_tensor(*parts, matrix.shape, check_invariants=True)
        elif matrix.layout == torch.sparse_csr:
            _check_compressed(matrix.crow_indices(), matrix.col_indices(), *matrix.shape)
        elif matrix.layout == torch.sparse_csc:
            _check_compressed(matrix.ccol_indices(), matrix.row_indices(), *matrix.shape[::-1])
        else:
            raise TypeError(f"'{name}' has layout {matrix.layout}. Use COO, CSR or CSC")
    except RuntimeError as error:
        raise ValueError(f"'{name}' is a malformed sparse matrix: {error}. Rebuild it") from None
    merged = matrix.to_sparse_coo()
    if not matrix.is_sparse and not matrix.requires_grad:  # Its columns may be in any order.
        merged = merged._coalesced_(False)
    merged = merged.coalesce()
    return merged.indices()[0], merged.indices()[1], merged.values()


def _check_compressed(indptr: Tensor, indices: Tensor, outer: int, inner: int) -> None:
    if (
        len(indptr) != outer + 1
        or indptr[0]
        or indptr[-1] != len(indices)
        or (indptr.diff() < 0).any()
    ):
        raise RuntimeError(f"its offsets do not rise from 0 to {len(indices)}")
    outside = indices[(indices < 0) | (indices >= inner)]
    if len(outside):
        raise RuntimeError(f"index {int(outside[0])} is outside 0 to {inner - 1}")


def _check_shapes(edge_index: Tensor, weight: Tensor | None, prefix: str) -> None:
    if edge_index.dtype not in _ID_DTYPES:
        raise TypeError(
            f"'{prefix}edge_index' must hold integer node ids (got {edge_index.dtype}). Convert "
            f"ids with .long(), and a dense adjacency matrix with dense_to_sparse"
        )
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        raise ValueError(
            f"'{prefix}edge_index' must have shape [2, num_edges] (got {list(edge_index.shape)}). "
            f"Transpose a list of pairs with .t()"
        )
    if weight is None:
        return
    if weight.is_complex():
        raise TypeError(f"'{prefix}edge_weight' must hold real numbers (got {weight.dtype})")
    if weight.dim() != 1 or weight.size(0) != edge_index.size(1):
        raise ValueError(
            f"'{prefix}edge_weight' must have shape [{edge_index.size(1)}], one number for each "
            f"edge (got {list(weight.shape)})"
        )


@uncompiled
def _check_values(
    edge_index: Tensor, weight: Tensor | None, sizes: list[int], prefix: str, signed: bool
) -> None:
    if max(sizes) > MAX_NODES:
        raise ValueError(
            f"At most {MAX_NODES:,} nodes are supported (got {max(sizes):,}). Number the nodes "
            f"consecutively from 0"
        )
    if edge_index.numel() == 0:
        return
    ranges = [ids.aminmax() for ids in edge_index]
    if any(low < 0 or high >= size for (low, high), size in zip(ranges, sizes, strict=True)):
        outside = (edge_index < 0) | (edge_index >= edge_index.new_tensor(sizes)[:, None])
        edge, end = outside.t().nonzero()[0].tolist()
        num_nodes = sizes[end]
        raise ValueError(
            f"'{prefix}edge_index' has node id {int(edge_index[end, edge])} at edge {edge}, but "
            f"the graph has {num_nodes} nodes. Number the nodes from 0 to {num_nodes - 1}"
        )
    if weight is None:
        return
    values = weight.detach().float()
    largest = torch.finfo(torch.float32).max
    smallest = -largest if signed else 0.0
    lightest, heaviest = map(float, values.aminmax())
    if not smallest <= lightest <= heaviest <= largest:
        edge = int((~((values >= smallest) & (values <= largest))).nonzero()[0])
        rule = "finite" if signed else "finite and not negative"
        raise ValueError(
            f"'{prefix}edge_weight' must be {rule}, but {prefix}edge_weight[{edge}] is "
            f"{weight[edge].item()}. Remove or rescale such edges"
        )


# To the compiler this is an opaque operator whose result, zero, the edges depend on.
@torch.library.custom_op("pyg_dualgcn::check_edges", mutates_args=())
def _check_compiled(
    edge_index: Tensor, weight: Tensor | None, sizes: list[int], prefix: str, signed: bool
) -> Tensor:
    _check_values(edge_index, weight, sizes, prefix, signed)
    return edge_index.new_zeros(())


_check_compiled.register_fake(lambda edge_index, *_: edge_index.new_zeros(()))
