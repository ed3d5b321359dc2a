"""Writing so that neither a crash nor a second run leaves a part, or a mixture.

The locks are the operating system's, which it releases when their process dies.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

LOCK_NAME = ".pyg-dualgcn.lock"
_MAX_WRITERS = 256  # Of one file at one time.


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other runs from an output folder or file, which need not exist yet.

    Raises ``FileExistsError`` at once if another holds it, and another ``OSError`` if it cannot
    be written. Missing parents are made, and ``path`` itself is not.
    """
    place = path.resolve()
    beside = place.parent / f".{place.name}{LOCK_NAME}"
    with contextlib.ExitStack() as locks:
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            # A folder is locked from within, since its parent may be read-only. A run that began
            # before the folder existed holds the lock beside it.
            if not place.is_dir() or beside.exists():
                locks.enter_context(_locked(beside))
            if place.is_dir():
                locks.enter_context(_locked(place / LOCK_NAME))
        except Timeout:
            raise FileExistsError(
                f"Another run is writing to {path}. Wait for it, or choose another place"
            ) from None
        except FileExistsError as error:
            raise NotADirectoryError(
                f"{path} cannot be written: {error.filename} is a file, not a folder. Choose "
                f"another place"
            ) from None
        except OSError as error:
            raise type(error)(
                f"{path} cannot be written ({error.strerror}). Choose another place"
            ) from None
        yield


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which then replaces ``path``. Of two writers, the last wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _partial_file(path) as partial:
        try:
            partial.unlink(missing_ok=True)
            yield partial
            flush(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Without this, a power cut can leave a renamed file with zeros for its tail."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def _partial_file(path: Path) -> Iterator[Path]:
    """The first name that no live writer holds, so that what a killed one left is reused."""
    with contextlib.ExitStack() as lock:
        for number in range(_MAX_WRITERS):
            name = f".partial{number or ''}-{path.name}"
            try:
                lock.enter_context(_locked(path.with_name(f"{name}.lock")))
            except Timeout:
                continue
            yield path.with_name(name)
            return
    raise FileExistsError(f"{_MAX_WRITERS} others are writing to {path}")


@contextlib.contextmanager
def _locked(file: Path) -> Iterator[None]:
    with FileLock(file, timeout=0):
        try:
            yield
        finally:
            # Safe while it is held, since filelock discards a lock on a deleted file. Windows
            # refuses, and there filelock deletes it.
            with contextlib.suppress(OSError):
                file.unlink()
