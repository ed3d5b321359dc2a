"""The sums of ``ppmi_checksum``. They are a stored format."""

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.hashing import mix
from pyg_dualgcn._backend.kernels.jit import kernel


@kernel
def add_edge_codes(
    source: Array, target: Array, weight_bits: Array, with_loops: bool, column: int, sums: Array
) -> None:
    for edge in range(len(source)):
        if with_loops or source[edge] != target[edge]:
            code = mix(0, source[edge] - target[edge]) >> 32
            sums[target[edge], column] += code
            sums[target[edge], column + 1] += mix(code, weight_bits[edge]) >> 32
