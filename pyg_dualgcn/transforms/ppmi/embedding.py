"""Node vectors from the PPMI matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.ops.edges import Adjacency, read_edges, tensors_of, usual_weight
from pyg_dualgcn._backend.ops.graph import graph_operator, local_rule
from pyg_dualgcn._backend.ops.memory import check_memory
from pyg_dualgcn._backend.ops.svd import low_rank
from pyg_dualgcn.transforms.ppmi.build import count_nodes, ppmi_matrix
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions

_MAX_ROW, _MIN_ROW = 512, 32
_ENTRIES = 2**24  # What the rows may keep between them, unless that leaves each too little.
_SPARE_COLUMNS, _POWER_ITERATIONS = 10, 4


def ppmi_embedding(
    edge_index: Adjacency,
    edge_weight: Tensor | None = None,
    num_nodes: int | None = None,
    *,
    dim: int = 128,
    seed: int = 0,
    walk_length: int = 3,
    top_k: int | None = None,
) -> Tensor:
    r"""A vector of length 1 for each node, from its place in the graph.

    With :math:`U S V^\top` a randomised SVD of the PPMI matrix of walks out of each node, the
    vectors are the rows of :math:`U \sqrt{S}`, averaged over ``walk_length - 1`` hops of the
    graph. Those of different graphs cannot be compared. A node with no PPMI entry gets zeros.
    Memory is linear in the graph's size.

    Args:
        edge_index: The edges, or a sparse adjacency matrix. Their direction is ignored.
        edge_weight: Weights that are not negative. Their unit does not matter.
        num_nodes: By default, the largest node id plus one.
        dim: The length of a vector. Columns beyond the number of nodes are zero.
        seed: Decides the SVD, and the sampling around hubs.
        walk_length: 3 finds communities. 1 finds nodes with the same neighbours, such as words
            of one part of speech.
        top_k: The PPMI entries kept for each node. By default 512, falling to 32 as the graph
            grows from 32,000 nodes to half a million.

    Returns:
        A float32 matrix ``[num_nodes, dim]``, on the device of the edges.
    """
    device = next(each.device for each in tensors_of(edge_index, edge_weight) if each is not None)
    size = count_nodes(edge_index) if num_nodes is None else check_int("num_nodes", num_nodes, 0)
    dim = check_int("dim", dim)
    check_memory(f"An embedding of {size:,} nodes with dim={dim}", 8 * size * dim)
    if top_k is None:
        top_k = min(max(_ENTRIES // max(size, 1), _MIN_ROW), _MAX_ROW)
    budget = 16 * check_int("top_k", top_k)
    # Loops let longer walks stand still. In a walk of one step they only say that a node is itself.
    loops = check_int("walk_length", walk_length) > 1
    options = PPMIOptions(walk_length, None, "start", loops, top_k, seed=seed, row_budget=budget)
    edges, weight = read_edges(edge_index, edge_weight, size)
    edges = edges.cpu()
    weight = None if weight is None else weight.detach().cpu() / usual_weight(weight)

    vectors = _factorize(
        ppmi_matrix(edges, weight, size, options, progress=False), dim, options.key
    )
    if walk_length > 1:
        graph = graph_operator(edges, weight, size, local_rule(True), edges.device, vectors.dtype)
        vectors = F.normalize(graph.matmul(vectors, hops=walk_length - 1))
    return vectors.to(device)


def _factorize(matrix: CSR, dim: int, seed: int) -> Tensor:
    size = matrix.num_rows
    if not len(matrix.values):
        return torch.zeros(size, dim, dtype=torch.float32)
    left, strengths = low_rank(matrix, min(dim + _SPARE_COLUMNS, size), _POWER_ITERATIONS, seed)
    vectors = (left * strengths.sqrt())[:, :dim]
    # Or rounding errors would be scaled up to length 1.
    vectors[torch.from_numpy(matrix.indptr).diff() == 0] = 0
    return F.normalize(F.pad(vectors, (0, dim - vectors.size(1)))).contiguous()
