"""Writing a file so that a crash leaves the old one or the new one, never a part."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which then replaces ``path``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A fixed name, so that a later write reuses what a killed one left.
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
