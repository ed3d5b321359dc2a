"""Filling a folder so that it can be opened whole or not at all."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from pyg_dualgcn.files import LOCK_NAME, claimed

_WRITING, _MOVING = ".partial-writing", ".partial-moving"


@contextlib.contextmanager
def new_folder(folder: Path, index: str) -> Iterator[Path]:
    """Yield a folder to write in, whose files then appear in ``folder``, with ``index`` last."""
    with claimed(folder):
        place = folder.resolve()
        beside = place.parent / f".partial-{place.name}"
        _discard_unfinished(place, beside, index)
        exists = place.exists()
        if exists and any(entry.name != LOCK_NAME for entry in place.iterdir()):
            raise FileExistsError(f"{folder} is not empty. Store the graph in a new folder")
        # Nothing can be renamed onto a working folder, a mount point or, on Windows, any folder.
        partial = place / _WRITING if exists else beside
        try:
            partial.mkdir()
            yield partial
            if exists:
                _move_files(partial, place, index)
            else:
                partial.rename(place)
        finally:
            _discard_unfinished(place, beside, index)


def _move_files(partial: Path, place: Path, index: str) -> None:
    names = [file.name for file in partial.iterdir() if file.name != index]
    (place / _MOVING).write_text("\n".join(names))
    for name in [*names, index]:
        (partial / name).rename(place / name)


def _discard_unfinished(place: Path, beside: Path, index: str) -> None:
    """Only the holder of the claim may call this: any other writer is then dead."""
    if (place / _MOVING).exists():
        if not (place / index).exists():
            moved = (place / _MOVING).read_text().splitlines()
            for file in [file for file in place.iterdir() if file.name in moved]:
                file.unlink()
        (place / _MOVING).unlink()
    for partial in (beside, place / _WRITING):
        shutil.rmtree(partial, ignore_errors=True)
