"""Building the PPMI matrix: blocks of rows shared among threads and ranks, then mirrored."""

import warnings
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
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
    adjacency_of,
    is_edge_list,
    read_edges,
    tensors_of,
)
from pyg_dualgcn.transforms.ppmi.counts import ExpectedCounts, SampledCounts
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

    where :math:`F_{ij}` counts how often :math:`i` and :math:`j` lie on one walk. The other
    arguments are those of :class:`PPMITransform`.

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
    warn_if_empty(len(matrix.values), size, options)
    return as_edges(matrix, next(tensor.device for tensor in tensors if tensor is not None))


@uncompiled
def ppmi_matrix(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int,
    options: PPMIOptions,
    progress: bool | None = None,
    distributed: bool = False,
    among: slice = slice(None),
) -> CSR:
    """Walks cover the whole graph, and only the entries ``among`` these nodes are kept."""
    edge_index, weight = read_edges(adjacency, weight, num_nodes)
    options.check_cost(0, 100 * num_nodes)
    is_kept = np.zeros(num_nodes, bool)
    is_kept[among] = True
    return mirror(_largest_entries(edge_index, weight, is_kept, options, progress, distributed))


def recipe_ppmi(
    data: Data,
    recipe: Any,
    seed: int,
    unit: float,
    progress: bool | None = None,
    distributed: bool = False,
) -> CSR:
    """The PPMI graph that ``fit`` gives to data without one. ``unit`` is a loop's weight."""
    # Only sampled walks follow the run's seed: the default then equals PPMITransform()'s graph.
    walk_seed = seed if recipe.num_walks else 0
    options = PPMIOptions(recipe.walk_length, recipe.num_walks, top_k=recipe.top_k, seed=walk_seed)
    edges, weight = adjacency_of(data)
    if unit != 1:
        edges, weight = read_edges(edges, weight, data.num_nodes)
        weight = None if weight is None else weight / unit
    matrix = ppmi_matrix(edges, weight, data.num_nodes, options, progress, distributed)
    warn_if_empty(len(matrix.values), data.num_nodes, options)
    return matrix


def as_edges(matrix: CSR, device: torch.device) -> tuple[Tensor, Tensor]:
    edge_index, weight = map(torch.from_numpy, (matrix.coordinates(), matrix.values))
    return edge_index.to(device), weight.to(device)


def warn_if_empty(num_entries: int, num_nodes: int, options: PPMIOptions) -> None:
    if num_nodes and not num_entries:
        warnings.warn(
            f"The PPMI graph is empty with walk_length={options.walk_length}, "
            f"shift={options.shift} and self_loops={options.self_loops}: no pair of nodes meets "
            f"more often than by chance. Try shorter walks or a smaller shift",
            stacklevel=3,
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
    edge_index: Tensor,
    weight: Tensor | None,
    is_kept: Array,
    options: PPMIOptions,
    progress: bool | None,
    distributed: bool,
) -> Rows:
    size, method = len(is_kept), ExpectedCounts if options.num_walks is None else SampledCounts
    counts = method(_walk_graph(edge_index, weight, size, options.self_loops), options, is_kept)
    threads = torch.get_num_threads()
    job = new_job(counts.row_sums, counts.work, options.top_k, options.shift, options.key, threads)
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
