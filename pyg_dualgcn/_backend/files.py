"""Writing so that neither a crash nor a second run leaves a part, or a mixture.

The locks are the operating system's, which it releases when their process dies. On a file system
that has none, files are still written whole, but a second run may not be kept out.
"""

import contextlib
import errno
import functools
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations, product
from pathlib import Path
from typing import TypeAlias

from filelock import FileLock, Timeout

from pyg_dualgcn._backend.messages import argument

Writers: TypeAlias = Mapping[Path, Callable[[Path], object]]  # Each is given a path to write to.

LOCK_NAME = ".pyg-dualgcn.lock"
_MAX_WRITERS = 256  # Of one file at one time.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


def check_distinct(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse an output that is an input or another output, by any spelling or link."""
    for output, given in product(outputs, inputs):
        if _is_same_file(output, given):
            raise ValueError(f"The output {output} is the input {given}. Choose another name")
    for one, other in permutations(outputs, 2):
        # Neither need exist yet, and many file systems ignore letter case.
        first, second = (Path(str(path.resolve()).casefold()) for path in (one, other))
        if first.is_relative_to(second) or _is_same_file(one, other):
            raise ValueError(f"The outputs {one} and {other} share a place. Choose another name")


@contextlib.contextmanager
def reserved(paths: Sequence[Path], overwrite: bool, folder: Path | None = None) -> Iterator[None]:
    """Fails before the work, not after it, and keeps other runs out. A ``folder`` is claimed
    whole."""
    with contextlib.ExitStack() as claims:
        for place in dict.fromkeys(folder if path.parent == folder else path for path in paths):
            claims.enter_context(claimed(place))
        for path in paths:
            if path.is_dir():
                raise IsADirectoryError(f"{path} is a folder. Choose another place")
            if path.exists() and not overwrite:
                raise FileExistsError(
                    f"{path} exists. Choose another place, or pass {argument('overwrite', True)}"
                )
        yield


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
    with _naming(path), _partial_file(path) as partial:
        yield partial
        flush(partial)
        partial.replace(path)


def write_together(writers: Writers) -> None:
    """Replace all of these files or none. The caller has ``reserved`` them."""
    with contextlib.ExitStack() as files, contextlib.ExitStack() as undo:
        partials = {}
        for path, write in writers.items():
            with _naming(path):
                partials[path] = files.enter_context(_partial_file(path))
                write(partials[path])
                flush(partials[path])
        # Every old file goes before a new one comes, so not even a crash leaves some of each.
        previous = {path: path.with_name(f".previous-{path.name}") for path in writers}
        for path in filter(os.path.lexists, writers):
            with _naming(path):
                path.replace(previous[path])
            undo.callback(previous[path].replace, path)
        for path, partial in partials.items():
            with _naming(path):
                partial.replace(path)
            undo.callback(path.unlink)
        undo.pop_all()
        for path in previous.values():
            path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Without this, a power cut can leave a renamed file with zeros for its tail."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _is_same_file(one: Path, other: Path) -> bool:
    one, other = one.resolve(), other.resolve()  # Through folders that are yet to be made.
    return one.exists() and other.exists() and one.samefile(other)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system's own error names a temporary file, or none."""
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        advice = ". If another program has it open, close it" * isinstance(cause, PermissionError)
        named = type(cause)(f"{path} cannot be written ({cause.strerror or cause}){advice}")
        named.errno = cause.errno
        raise named from cause


@contextlib.contextmanager
def _partial_file(path: Path) -> Iterator[Path]:
    """The first name that no live writer holds, so that what a killed one left is reused."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        for number in range(_MAX_WRITERS):
            name = f".partial{number or ''}-{path.name}"
            try:
                is_locked = held.enter_context(_locked(path.with_name(f"{name}.lock")))
            except Timeout:
                continue
            partial = path.with_name(name if is_locked else f".{secrets.token_hex(4)}{name}")
            partial.unlink(missing_ok=True)
            held.callback(partial.unlink, missing_ok=True)
            yield partial
            return
    raise FileExistsError(f"{_MAX_WRITERS} others are writing to it")


@contextlib.contextmanager
def _locked(file: Path) -> Iterator[bool]:
    """Yields whether the file system could lock it."""
    lock = FileLock(file, timeout=0)
    try:
        lock.acquire()
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
    try:
        yield lock.is_locked
    finally:
        # Safe while it is held, since filelock discards a lock on a deleted file. Deleting twice
        # is not: the second time, the file may be the next holder's.
        with contextlib.suppress(OSError):
            if not lock.is_locked or _release_leaves_file(file.parent):
                file.unlink()
        lock.release()


@functools.lru_cache
def _release_leaves_file(folder: Path) -> bool:
    """That depends on the system and on the version of filelock."""
    probe = folder / f".{secrets.token_hex(4)}{LOCK_NAME}"
    with FileLock(probe):
        pass
    is_left = probe.exists()
    probe.unlink(missing_ok=True)
    return is_left
