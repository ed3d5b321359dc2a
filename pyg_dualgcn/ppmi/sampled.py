"""Co-occurrence counts from sampled walks, as in the DualGCN paper."""

import numpy as np

from pyg_dualgcn.ops.csr import CSR, lower_bound
from pyg_dualgcn.ops.hashing import mix, uniform
from pyg_dualgcn.ops.jit import Array, helper, kernel, parallel_for, thread_pool
from pyg_dualgcn.ppmi.options import PPMIOptions
from pyg_dualgcn.ppmi.select import Workspace, keep_largest


class SampledCounts:
    """Holds the walks and an index of each node's visits; a row is counted from its visits."""

    def __init__(self, walk_graph: CSR, options: PPMIOptions) -> None:
        assert options.num_walks is not None
        size, length = walk_graph.num_rows, options.walk_length
        origins = np.flatnonzero(np.diff(walk_graph.indptr))
        visits = len(origins) * options.num_walks * (length + 1)
        self.all_pairs = options.pairs == "all"
        work = visits * (length if self.all_pairs else 2)
        entries = min(work, size * min(size, options.top_k or size))
        options.check_cost(work, 20 * visits + 64 * entries)
        if visits >= 2**31:
            raise ValueError(
                f"num_walks={options.num_walks} makes {visits:.1e} visits, and at most 2.1e9 are "
                f"supported. Use num_walks=None, the limit of infinitely many walks"
            )

        self.walks = np.empty((visits // (length + 1), length + 1), np.int32)
        cumulative = np.empty(len(walk_graph.values))
        _walk(thread_pool(), *walk_graph[:3], cumulative, origins, options.key, self.walks)
        flat = self.walks.ravel()
        whole = CSR(np.arange(visits + 1), flat, flat.view(np.float32), size).transpose()
        self.visit_indptr, self.visits = whole.indptr, whole.indices

        counts = np.diff(self.visit_indptr).astype(float)
        if self.all_pairs:
            self.row_sums = counts * length
        else:  # A start pairs with every later position, and those with the start alone.
            self.row_sums = counts
            self.row_sums[origins] += options.num_walks * (length - 1)
        self.rows, self.work = np.arange(size), self.row_sums
        self.row_sizes = np.minimum(self.row_sums, min(size, options.top_k or size))

    def workspace(self) -> tuple[Array, ...]:
        return ()

    def fill(self, *arguments: object) -> None:
        _rows(self.walks, self.visit_indptr, self.visits, self.all_pairs, *arguments)  # type: ignore[arg-type]


@kernel
def _walk(
    pool: int, indptr: Array, indices: Array, weights: Array, cumulative: Array, origins: Array,
    key: int, walks: Array,
) -> None:  # fmt: skip
    for node in range(len(indptr) - 1):
        total = 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            total += weights[edge]
            cumulative[edge] = total
    arguments = (indptr, indices, cumulative, origins, key, walks)
    parallel_for(pool, len(walks), 1024, _walk_range, arguments)


@helper
def _walk_range(
    begin: int, end: int, indptr: Array, indices: Array, cumulative: Array, origins: Array,
    key: int, walks: Array,
) -> None:  # fmt: skip
    for walk in range(begin, end):
        node = walks[walk, 0] = origins[walk // (len(walks) // len(origins))]
        walk_key = mix(key, walk)
        for step in range(1, walks.shape[1]):
            last = indptr[node + 1] - 1
            draw = uniform(walk_key, step) * cumulative[last]
            node = walks[walk, step] = indices[lower_bound(cumulative, indptr[node], last, draw)]


@kernel
def _rows(
    walks: Array, visit_indptr: Array, visits: Array, all_pairs: bool,
    rows: Array, space: Workspace, inverse_sums: Array, total: float, top_k: int, key: int,
    out_indptr: Array, out_indices: Array, out_values: Array,
) -> None:  # fmt: skip
    slot_of, nodes, counts = space.slot_of, space.nodes, space.counts
    positions = walks.shape[1]
    for offset in range(len(out_indptr) - 1):
        row, used = rows[offset], 0
        for visit in range(visit_indptr[row], visit_indptr[row + 1]):
            walk, own = visits[visit] // positions, visits[visit] % positions
            for other in range(positions if all_pairs or own == 0 else 1):
                if other == own:
                    continue
                partner = walks[walk, other]
                if not slot_of[partner]:
                    nodes[used], counts[used] = partner, 0.0
                    used += 1
                    slot_of[partner] = used
                counts[slot_of[partner] - 1] += 1.0
        out_indptr[offset + 1] = keep_largest(
            row, used, space, inverse_sums, total, top_k, key,
            out_indices, out_values, out_indptr[offset],
        )  # fmt: skip
