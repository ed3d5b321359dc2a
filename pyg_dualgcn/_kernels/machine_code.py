"""The kernels' machine code on disk: numba's cache, quicker to load and safe across upgrades."""

import functools
import zlib
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys


class _VersionedFiles(CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        # numba watches only a kernel's own file, and would keep the old code of its helpers.
        return f"{super().get_filename_base(fullname, abiflags)}.{_source_checksum():08x}"


class KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _VersionedFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first set up its whole compiler, which takes five times as long as loading
        # every kernel. Finished code needs only the runtime.
        try:
            rtsys.initialize(context)
            with self._guard_against_spurious_io_errors():
                return self._load_overload(signature, context)
        except (AttributeError, TypeError):  # These names are numba's to change.
            return super().load_overload(signature, context)


@functools.cache
def _source_checksum() -> int:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))
