"""The ``.npy`` files of a stored graph: their checksums, and mapping them into memory."""

import mmap
import sys
import tokenize
import zlib
from pathlib import Path

import numpy as np

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.files import flush

_LARGE = 2**26  # Bytes. Of a larger file, only the ends are checked unasked.
_BLOCK = 2**20  # The size of an end, and so part of the format.
_MAP_NORESERVE = 0x4000  # Without it, Linux refuses a private map that is larger than memory.


def write_array(path: Path, array: Array) -> dict[str, int]:
    """Returns what ``check_array`` needs."""
    np.save(path, array)
    flush(path)
    return {"size": path.stat().st_size, "ends": _ends_code(path), "crc32": _whole_code(path)}


def check_array(path: Path, expected: dict[str, int], whole: bool) -> None:
    size = path.stat().st_size
    if size != expected["size"]:
        raise ValueError(f"{path.name} has {size:,} bytes, not {expected['size']:,}")
    if whole or size <= _LARGE:
        matches = _whole_code(path) == expected["crc32"]
    else:
        matches = _ends_code(path) == expected["ends"]
    if not matches:
        raise ValueError(f"{path.name} does not match its checksum")


def map_array(path: Path) -> Array:
    """Edits to the array never reach the file."""
    try:
        layout = np.lib.format.open_memmap(path, "r" if sys.platform == "linux" else "c")
    except (ValueError, EOFError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"{path.name}: {error}") from None
    if layout.offset + layout.nbytes != path.stat().st_size or not layout.flags.c_contiguous:
        raise ValueError(f"the header of {path.name} does not describe its contents")
    if sys.platform != "linux":
        return np.asarray(layout)
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.ndarray(layout.shape, layout.dtype, memory, layout.offset)


def _whole_code(path: Path) -> int:
    code = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            code = zlib.crc32(block, code)
    return code


def _ends_code(path: Path) -> int:
    with path.open("rb") as file:
        code = zlib.crc32(file.read(_BLOCK))
        file.seek(max(path.stat().st_size - _BLOCK, 0))
        return zlib.crc32(file.read(), code)
