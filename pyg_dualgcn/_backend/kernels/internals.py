"""What the kernels need of numba that numba does not promise to keep.

Without it, or under ``NUMBA_DISABLE_JIT=1``, nothing is compiled. Layers and losses then use
torch's operations, and the kernels that have no such twin run as the Python that they are.
"""

import pkgutil
import warnings
from typing import Any

import numba

_USED_BY_INTRINSICS = (
    "numba.core.base:BaseContext.add_linking_libs",
    "numba.core.base:BaseContext.call_internal_no_propagate",
    "numba.core.base:BaseContext.make_array",
    "numba.core.cgutils:alloca_once_value",
    "numba.core.cgutils:for_range",
    "numba.core.cgutils:for_range_slice",
    "numba.core.cgutils:get_or_insert_function",
    "numba.core.cgutils:is_not_null",
    "numba.core.cgutils:is_null",
    "numba.core.cgutils:pack_array",
    "numba.core.cgutils:pack_struct",
    "numba.core.cgutils:unpack_tuple",
    "numba.core.cgutils:voidptr_t",
    "numba.core.cpu:CPUTargetOptions._nrt",
    "numba.core.cpu:CPUTargetOptions.forceinline",
    "numba.core.cpu:CPUTargetOptions.no_cfunc_wrapper",
    "numba.core.cpu:CPUTargetOptions.no_cpython_wrapper",
    "numba.core.dispatcher:Dispatcher.get_compile_result",
)

cgutils: Any = None
try:
    for _name in _USED_BY_INTRINSICS:
        pkgutil.resolve_name(_name)
    cgutils = pkgutil.resolve_name("numba.core.cgutils")
except (ImportError, AttributeError) as error:
    warnings.warn(
        f"pyg_dualgcn cannot compile its kernels with numba {numba.__version__} ({error}), and "
        f"will be much slower. Upgrade pyg_dualgcn, or install an earlier numba",
        stacklevel=1,
    )

COMPILES: bool = cgutils is not None and not numba.config.DISABLE_JIT
