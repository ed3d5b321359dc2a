"""Walks on a typed graph: the edges among targets without a time, and PPMI embeddings."""

from collections import defaultdict
from functools import partial
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor
from torch_geometric.utils import to_undirected

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.ops.graph import graph_operator, local_rule
from pyg_dualgcn._backend.ops.svd import low_rank
from pyg_dualgcn.transforms.paths.graph import Path, Step, TypedGraph, positions
from pyg_dualgcn.transforms.paths.steps import way_back
from pyg_dualgcn.transforms.ppmi.embedding import ppmi_embedding

_STRONGEST = 32  # Edges that each target keeps.
_MAX_ROUND_TRIPS = 8
_EMBEDDING_WIDTH, _EMBEDDING_HOPS, _MERGED_HOPS = 64, 24, 8
_WALKS, _MAX_BRANCHES, _MIN_BRANCHES = 2**23, 64, 2  # In all at one step, and from one node.

Walks = tuple[Array, Array, Array]  # The target that each left, where it is, and its probability.


def round_trips(paths: list[Path], steps: list[Step], target: str) -> list[Path]:
    """The shortest ways back: to a target next door, or out to a shared node and back again."""
    trips = []
    for path in paths:
        to_many = sum(step.to_many for step in path)
        if not 0 < len(path) <= 2 or to_many > 1 or any(step.end == target for step in path[:-1]):
            continue
        back = tuple(way_back(step, steps) for step in reversed(path))
        if path[-1].end == target:
            trips += [path] * (not path[-1].compares)
        elif back[0].to_many:
            trips.append(path + back)
    return trips[:_MAX_ROUND_TRIPS]


def project(graph: TypedGraph, trips: list[Path], size: int) -> tuple[Tensor, Tensor]:
    """Joins each target to those that a random walk along the trips most likely ends at."""
    if not trips:
        return torch.empty(2, 0, dtype=torch.long), torch.empty(0)
    walks = [_walk(graph, trip, size) for trip in trips]
    start, end, weight = (np.concatenate(each) for each in zip(*walks, strict=True))
    start, end, weight = strongest((start, end, weight), _STRONGEST)
    start, end, weight = _merged((np.r_[start, end], np.r_[end, start], np.r_[weight, weight]))
    weight = weight / weight.mean() if len(weight) else weight  # As heavy as a loop.
    return torch.from_numpy(np.stack([start, end])), torch.from_numpy(weight).float()


def embed(graph: TypedGraph, trips: list[Path], size: int) -> Tensor:
    """The PPMI embedding of those edges, averaged far and wide, which few labels need. The vectors
    themselves follow at a smaller size, for when there are labels enough to use them."""
    smooth, vectors = _embedded(*project(graph, trips, size), size, _EMBEDDING_HOPS)
    return torch.cat([smooth, vectors / 3], 1)


def embed_merged(graph: TypedGraph, steps: list[Step], target: str) -> Tensor:
    """The targets' PPMI embedding in one graph of all types, where no walk need lead back. A row
    that only links two others is an edge between them."""
    leaving = defaultdict[str, list[Step]](list, {target: []})
    for step in steps:
        leaving[step.start].append(step)
    links = {
        name: own
        for name, own in leaving.items()
        if name != target and len(own) == 2 and all(step.refers for step in own)
    }
    types = [name for name in leaving if name not in links]
    *firsts, size = accumulate(map(graph.size, types), initial=0)
    first, whole = (
        dict(zip(types, firsts, strict=True)),
        partial(incidence, graph, known=slice(None)),
    )
    blocks = [(step.start, step.end, whole(step)) for step in steps if step.forward]
    blocks += [(one.end, other.end, whole(one).T @ whole(other)) for one, other in links.values()]
    pairs = [
        np.transpose(matrix.nonzero()) + np.array([first[start], first[end]])
        for start, end, matrix in blocks
        if start in first and end in first
    ]
    edges = to_undirected(torch.from_numpy(np.vstack(pairs).T), num_nodes=size)
    return _embedded(edges, None, size, _MERGED_HOPS)[0][: graph.size(target)].clone()


def _embedded(edges: Tensor, weight: Tensor | None, size: int, hops: int) -> tuple[Tensor, Tensor]:
    vectors = ppmi_embedding(edges, weight, size, dim=_EMBEDDING_WIDTH)
    operator = graph_operator(edges, weight, size, local_rule(True), edges.device, vectors.dtype)
    return F.normalize(operator.matmul(vectors, hops=hops)), vectors


def incidence(graph: TypedGraph, step: Step, known: Array | slice) -> sparse.csr_array:
    """A matrix of the ``known`` edges, with a row for each start and a column for each end."""
    starts, ends = graph.pairs(step.relation)[:: 1 if step.forward else -1, known]
    shape = graph.size(step.start), graph.size(step.end)
    return sparse.csr_array((np.ones(len(starts), np.float32), (starts, ends)), shape)


def ppmi_vectors(choices: sparse.csr_array, width: int) -> Tensor:
    """For each column, from which rows chose it. Things with the same choosers lie close."""
    chosen = sparse.csr_array(choices.T > 0, dtype=np.float32)
    things, choosers = chosen.nonzero()
    expected = chosen.sum(1)[things] * chosen.sum(0)[choosers] / chosen.nnz
    values = (-np.log(expected)).clip(0).astype(np.float32)
    matrix = CSR(chosen.indptr.astype(np.int64), choosers.astype(np.int32), values, chosen.shape[1])
    vectors, strengths = low_rank(matrix, min(width, *chosen.shape), 2, seed=0)
    return F.normalize(vectors * strengths.sqrt()).contiguous()


def _walk(graph: TypedGraph, trip: Path, size: int) -> Walks:
    start, at, chance = np.arange(size), np.arange(size), np.ones(size)
    random = np.random.default_rng(0)
    for step in trip:
        edges = graph.edges(step)
        start, at, chance = strongest((start, at, chance), _branches(size))
        begin, end = edges.visible(at)
        # From a hub, each walk takes its own run of edges, so the cost stays linear.
        taken = np.minimum(end - begin, _branches(len(at)))
        shift = random.integers(end - begin - taken + 1)
        followed = positions(begin + shift, begin + shift + taken)[0]
        start, at = start.repeat(taken), edges.ends[followed]
        chance = (chance / np.maximum(end - begin, 1)).repeat(taken)
        if (weight := graph.attribute(step.relation, "edge_weight")) is not None:
            weight = weight.double().nan_to_num().clamp(min=0).flatten()
            chance *= (weight / weight.mean()).nan_to_num().numpy()[edges.ids[followed]]
        start, at, chance = start[chance > 0], at[chance > 0], chance[chance > 0]
    away = start != at
    return strongest((start[away], at[away], chance[away]), _branches(size))


def _branches(count: int) -> int:
    return min(max(_WALKS // max(count, 1), _MIN_BRANCHES), _MAX_BRANCHES)


def _merged(walks: Walks) -> Walks:
    start, at, chance = walks
    keys, inverse = np.unique(start << 32 | at, return_inverse=True)
    return keys >> 32, keys & 0xFFFFFFFF, np.bincount(inverse, chance, len(keys))


def strongest(walks: Walks, count: int) -> Walks:
    start, at, chance = _merged(walks)
    # Ties fall at random, or the nodes with the lowest numbers would become hubs.
    jitter = 1 + 1e-4 * np.random.default_rng(0).random(len(start))
    order = np.argsort(start + 1 / (2 + np.log(chance * jitter / chance.min(initial=1))))
    kept = order[np.arange(len(start)) - np.searchsorted(start, start) < count]
    return start[kept], at[kept], chance[kept]
