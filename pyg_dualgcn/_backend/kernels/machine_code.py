"""The kernels' machine code on disk: numba's cache, quicker to load and safe across upgrades."""

import contextlib
import functools
import sys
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
        if (loaded := self._load(signature, context)) is None:
            _announce_compiling()
        return loaded

    def _load(self, signature: Any, context: Any) -> Any:
        # numba would first set up its whole compiler, which takes five times as long as loading
        # every kernel. Finished code needs only the runtime.
        try:
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # A damaged file can raise anything, and compiling again mends it.
            with contextlib.suppress(Exception):
                self.flush()  # Or saving would fail on the same index.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # With a full disk, each process compiles.
            super().save_overload(signature, compiled)


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("Compiling pyg_dualgcn's kernels. Later runs start at once.", file=sys.stderr)


@functools.cache
def _source_checksum() -> int:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))
