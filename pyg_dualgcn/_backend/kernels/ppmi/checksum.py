"""The sums behind ``ppmi_checksum``. They are a stored format."""

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.hashing import mix
from pyg_dualgcn._backend.kernels.jit import kernel


@kernel
def add_edge_codes(source: Array, target: Array, weight_bits: Array, sums: Array) -> None:
    """Each node gets a code of the edges into it, and one of those with their weights. Neither
    the order of the edges matters, nor a shift of all ids, as in a batch."""
    for edge in range(len(source)):
        code = mix(0, source[edge] - target[edge]) >> 32
        sums[target[edge], 0] += code
        sums[target[edge], 1] += mix(code, weight_bits[edge]) >> 32
