"""From one row of PMI ratios to its largest positive PMI values.

Selecting and sorting are done by counting. That takes more comparisons than a heap would, but
they fill the vector units and leave few branches to mispredict.
"""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.counting import count_smaller, split
from pyg_dualgcn._backend.kernels.hashing import mix
from pyg_dualgcn._backend.kernels.jit import helper, inlined
from pyg_dualgcn._backend.kernels.ppmi.mirror import pack

SPARE = 32  # The places that a thread's arrays have beyond the longest row.
MAX_SORTED = 256  # Sorting by counting is quadratic.
_LARGEST = 2**31 - 1
# A PMI this close to zero is rounding error in an exact zero.
_MIN_RATIO_BITS = int(np.float32(1 + 1e-6).view(np.int32)) + 1


@helper
def keep_largest(
    nodes: Array,
    sums: Array,
    size: int,
    factor: float,
    top_k: int,
    key: int,
    ids: Array,
    scratch: Array,
    out: Array,
) -> int:
    """Write the ``top_k`` positive values of ``ln(factor · sums)``, and return their number.

    Up to ``MAX_SORTED`` come out in the order of their nodes. ``sums`` is left all zero.
    """
    # Positive floats order as their bits do. In float32, values that differ by rounding tie.
    ratios, draws = scratch[0], scratch[1]
    for slot in range(np.uint64(size)):
        ratios[slot] = np.float32(factor * sums[slot]).view(np.int32)
        sums[slot] = 0.0
    floor = _cutoff(ratios, size, top_k, _MIN_RATIO_BITS)
    size = _keep(ratios, floor, size, nodes, ratios)

    if size > top_k:  # A hash decides among the ties at the cut.
        for slot in range(np.uint64(size)):
            draw = (mix(key, ids[nodes[slot]]) & 0xFFFFFFFF) >> 1
            draws[slot] = draw if ratios[slot] == floor else _LARGEST
        _keep(draws, _cutoff(draws, size, top_k, 0), size, nodes, ratios)
        size = top_k

    places = draws
    if size <= MAX_SORTED:
        for block in range(0, size, SPARE):
            count_smaller(nodes, size, block, places)
    for slot in range(np.uint64(size)):
        place = np.uint64(places[slot]) if size <= MAX_SORTED else slot
        out[place] = pack(nodes[slot], np.log(np.int32(ratios[slot]).view(np.float32)))
    return size


@inlined
def _cutoff(keys: Array, size: int, count: int, low: int) -> int:
    """A number, at least ``low``, that only the ``count`` largest keys and their ties reach."""
    if size <= count:
        return low
    high = split(keys, 0, size, _LARGEST)[1] + 1
    while low < high:
        pivot = (low + high + 1) >> 1
        below, next_down, next_up = split(keys, 0, size, pivot)
        if size - below == count:
            return pivot  # type: ignore[no-any-return]
        low, high = (next_up, high) if size - below > count else (low, next_down)
    return low


@inlined
def _keep(keys: Array, floor: int, size: int, nodes: Array, ratios: Array) -> int:
    kept = np.uint64(0)
    for slot in range(np.uint64(size)):
        stays = keys[slot] >= floor
        nodes[kept], ratios[kept] = nodes[slot], ratios[slot]
        kept += np.uint64(stays)
    return np.int64(kept)  # type: ignore[return-value]
