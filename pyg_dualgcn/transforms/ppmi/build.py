"""Building the PPMI matrix: blocks of rows shared among threads and ranks, then mirrored."""

from functools import partial

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch_geometric import EdgeIndex
from tqdm import tqdm

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.kernels.csr import CSR, from_entries, offsets, symmetrize
from pyg_dualgcn._backend.kernels.ppmi.mirror import Rows, mirror
from pyg_dualgcn._backend.kernels.ppmi.rows import new_job
from pyg_dualgcn._backend.kernels.ppmi.select import MAX_SORTED
from pyg_dualgcn._backend.ops.backend import as_array, uncompiled
from pyg_dualgcn._backend.ops.collective import gather
from pyg_dualgcn._backend.ops.edges import (
    Adjacency,
    is_edge_list,
    read_edges,
    tensors_of,
)
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.transforms.ppmi.counts import ExpectedCounts, SampledCounts
from pyg_dualgcn.transforms.ppmi.likeness import required_features, with_likeness
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions

_BLOCK_WORK = 4_000_000  # For each thread: hundredths of a second, so Ctrl-C is prompt.
_ROW_OVERHEAD = 64  # In edge visits.


def compute_ppmi(
    edge_index: Adjacency,
    edge_weight: Tensor | None = None,
    num_nodes: int | None = None,
    *,
    walk_length: int = PPMIOptions.walk_length,
    num_walks: int | None = PPMIOptions.num_walks,
    pairs: str = PPMIOptions.pairs,
    self_loops: bool = PPMIOptions.self_loops,
    top_k: int | None = PPMIOptions.top_k,
    shift: float = PPMIOptions.shift,
    seed: int = PPMIOptions.seed,
    row_budget: int | None = PPMIOptions.row_budget,
    max_work: float = PPMIOptions.max_work,
    max_memory: float = PPMIOptions.max_memory,
    progress: bool | None = None,
    distributed: bool = False,
) -> tuple[Tensor, Tensor]:
    r"""The positive pointwise mutual information of random walks on a graph.

    .. math::
        P_{ij} = \max\left(\ln \frac{F_{ij} \sum_{kl} F_{kl}}{\sum_l F_{il} \sum_l F_{jl}}
        - \ln \mathrm{shift},\ 0\right),

    where :math:`F_{ij}` counts how often :math:`i` and :math:`j` lie on one walk. This is
    equation 9 of the DualGCN paper. The other arguments are those of :class:`PPMITransform`.

    Args:
        edge_index: The edges, or a sparse adjacency matrix.
        edge_weight: Weights that are not negative.
        num_nodes: By default, the largest node id plus one.
        distributed: Share the rows among the ranks of the default process group. Every rank
            must make the same call, and gets the whole result.

    Returns:
        The sorted ``edge_index`` of the symmetric matrix and its float32 values.
    """
    options = PPMIOptions(
        walk_length,
        num_walks,
        pairs,
        self_loops,
        top_k,
        shift,
        seed,
        row_budget,
        max_work,
        max_memory,
    )
    tensors = tensors_of(edge_index, edge_weight)
    size = count_nodes(edge_index) if num_nodes is None else check_int("num_nodes", num_nodes, 0)
    matrix = ppmi_matrix(edge_index, edge_weight, size, options, progress, distributed)
    warn_if_shifted_away(len(matrix.values), options)
    return as_edges(matrix, next(tensor.device for tensor in tensors if tensor is not None))


@uncompiled
def ppmi_matrix(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int,
    options: PPMIOptions,
    progress: bool | None = None,
    distributed: bool = False,
    is_kept: Array | None = None,
    sizes: Array | None = None,
) -> CSR:
    """Walks cover the whole graph, and only entries between nodes that are kept remain. With
    ``sizes``, the nodes are those of several graphs in turn, and each has its own ``ΣF``."""
    edge_index, weight = read_edges(adjacency, weight, num_nodes)
    options.check_cost(0, 100 * num_nodes)
    is_kept = np.ones(num_nodes, bool) if is_kept is None else is_kept
    method = ExpectedCounts if options.num_walks is None else SampledCounts
    counts = method(
        _walk_graph(edge_index, weight, num_nodes, options.self_loops), options, is_kept
    )
    sizes = np.array([num_nodes]) if sizes is None else sizes
    return mirror(_largest_entries(counts, is_kept, sizes, options, progress, distributed))


def ppmi_edges(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int,
    batch: Tensor | None,
    options: PPMIOptions,
    progress: bool | None = None,
    among: range | None = None,
    x: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """PPMI as edges and weights, graph by graph if ``batch`` gives each node's graph."""
    edge_index, weight = read_edges(adjacency, weight, num_nodes)
    options.check_cost(0, 100 * num_nodes)
    if count := options.feature_neighbors:
        rows = required_features(x, num_nodes)
        graphs = np.zeros(num_nodes, int) if batch is None else graph_numbers(batch, num_nodes)
        edge_index, weight = with_likeness(edge_index, weight, rows, graphs, count)
    device, is_kept = edge_index.device, np.full(num_nodes, among is None)
    if among is not None:
        is_kept[among.start : among.stop] = True
    build = partial(ppmi_matrix, options=options, progress=progress)
    if batch is None or not num_nodes:
        return as_edges(build(edge_index, weight, num_nodes, is_kept=is_kept), device)
    edges, graphs = as_array(edge_index), graph_numbers(batch, num_nodes)
    graph_of_edge, sizes = graphs[edges[0]], np.bincount(graphs)
    if (graph_of_edge != graphs[edges[1]]).any():
        raise ValueError(
            "'edge_index' joins different graphs of the batch. To treat them as one graph, use a "
            "plain Data, and pass no 'batch'"
        )
    # Graphs that need no random sample give the same values together as alone, and share a call.
    most_read = 2 * np.bincount(graph_of_edge, minlength=len(sizes)) + sizes
    is_exact = (most_read <= options.budget) & (options.num_walks is None)
    calls = np.where(is_exact, 0, np.cumsum(~is_exact))
    places, indices, values = np.empty_like(graphs), [], []
    for nodes, own in zip(*(_grouped(ids, calls) for ids in (graphs, graph_of_edge)), strict=True):
        places[nodes] = np.arange(len(nodes))
        part = torch.from_numpy(places[edges[:, own]]), None if weight is None else weight[own]
        matrix = build(*part, len(nodes), is_kept=is_kept[nodes], sizes=np.bincount(graphs[nodes]))
        indices.append(nodes[matrix.coordinates()])
        values.append(matrix.values)
    index, value = np.concatenate(indices, 1), np.concatenate(values)
    if len(indices) > 1:
        order = np.argsort(graphs[index[0]], kind="stable")
        index, value = index.take(order, 1), value[order]
    return torch.from_numpy(index).to(device), torch.from_numpy(value).to(device)


def graph_numbers(batch: Tensor, num_nodes: int) -> Array:
    is_vector = isinstance(batch, Tensor) and batch.shape == (num_nodes,)
    if not is_vector or batch.is_floating_point() or (batch < 0).any():
        raise ValueError(
            f"'batch' must hold the number of each node's graph, as {num_nodes} integers from 0"
        )
    return as_array(batch.long())


def _grouped(graphs: Array, calls: Array) -> list[Array]:
    """For each call, the positions in ``graphs`` that it takes, graph by graph."""
    order = np.argsort(calls[graphs] * len(calls) + graphs, kind="stable")
    return np.split(order, np.searchsorted(calls[graphs[order]], np.unique(calls)[1:]))


def in_units(
    adjacency: Adjacency, weight: Tensor | None, num_nodes: int, unit: float
) -> tuple[Tensor, Tensor | None]:
    """The edges, so scaled that a walk's loops are as heavy as a model's of weight ``unit``."""
    edge_index, weight = read_edges(adjacency, weight, num_nodes)
    return edge_index, weight if weight is None or unit == 1 else weight / unit


def as_edges(matrix: CSR, device: torch.device) -> tuple[Tensor, Tensor]:
    edge_index, weight = map(torch.from_numpy, (matrix.coordinates(), matrix.values))
    return edge_index.to(device), weight.to(device)


def warn_if_shifted_away(num_entries: int, options: PPMIOptions) -> None:
    """A small dense graph has no entry either, and no setting is to blame for that."""
    if not num_entries and options.shift > 1:
        warn(
            f"The PPMI graph is empty, as no pair of nodes meets shift={options.shift} times as "
            f"often as by chance. Try a smaller shift"
        )


def count_nodes(adjacency: Adjacency) -> int:
    if not is_edge_list(adjacency):
        return int(adjacency.size(0))
    if isinstance(adjacency, EdgeIndex):
        sizes = [size for size in adjacency.sparse_size() if size is not None]
        return max([*sizes, count_nodes(adjacency.as_tensor())])
    if adjacency.numel() == 0 or adjacency.is_floating_point() or adjacency.is_complex():
        return 0
    return max(int(adjacency.max()) + 1, 0)


def _walk_graph(edge_index: Tensor, weight: Tensor | None, size: int, self_loops: bool) -> CSR:
    source, target = as_array(edge_index)
    values = np.ones(len(source), np.float32) if weight is None else as_array(weight.float())
    graph = symmetrize(from_entries(source, target, values, (size, size)), float(self_loops))
    if not np.isfinite(graph.values).all():
        raise ValueError("'edge_weight' overflows float32 where edges repeat. Rescale the weights")
    return graph


def _largest_entries(
    counts: ExpectedCounts | SampledCounts,
    is_kept: Array,
    sizes: Array,
    options: PPMIOptions,
    progress: bool | None,
    distributed: bool,
) -> Rows:
    threads, graphs = torch.get_num_threads(), np.repeat(np.arange(len(sizes)), sizes)
    totals = np.bincount(graphs, counts.row_sums)[graphs] / options.shift
    ids = np.arange(len(graphs)) - offsets(sizes)[graphs]
    job = new_job(counts.row_sums, totals, ids, counts.work, options.top_k, options.key, threads)
    job.inverse_sums[~is_kept] = 0
    workspace = counts.workspace(job)

    rows, done = counts.rows, np.cumsum(counts.work[counts.rows] + _ROW_OVERHEAD)
    if distributed and len(rows):
        is_own = (done - 1) * dist.get_world_size() // done[-1] == dist.get_rank()
        rows, done = rows[is_own], done[is_own]
    blocks = np.split(rows, np.flatnonzero(np.diff(done // (_BLOCK_WORK * threads))) + 1)
    counts.fill(blocks[0], job, *workspace)  # May compile the kernel, which is no progress to show.
    if len(blocks) > 1:
        hidden = None if progress is None else not progress
        for block in tqdm(blocks[1:], "PPMI", leave=False, disable=hidden, delay=1):
            counts.fill(block, job, *workspace)

    begins, ends, entries = job.out
    for row in np.flatnonzero(ends - begins > MAX_SORTED):
        entries[begins[row] : ends[row]].sort()
    return _gather_rows(job.out, rows, counts.rows) if distributed else job.out


def _gather_rows(out: Rows, own: Array, order: Array) -> Rows:
    """Every rank's rows. Their ``own``, joined in rank order, must be ``order``."""
    lengths = (out.ends - out.begins)[own]
    positions = np.repeat(out.begins[own] - offsets(lengths)[:-1], lengths)
    positions += np.arange(len(positions))
    indptr = offsets(as_array(gather(torch.from_numpy(lengths))))
    out.begins[order], out.ends[order] = indptr[:-1], indptr[1:]
    return out._replace(entries=as_array(gather(torch.from_numpy(out.entries[positions]))))
