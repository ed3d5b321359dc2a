"""How large an input may be, so that a small file cannot exhaust the memory."""

import gzip
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.messages import argument

BYTES_A_NODE = 64  # Its id, as text.


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 4 * 10**9
    max_cell_length: int = 10**7
    max_columns: int = 200_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_int(name, value)

    def check(self, name: str, amount: int, source: object) -> None:
        limit = getattr(self, name)
        if amount > limit:
            excess = {
                "max_bytes": f"expands to more than {limit:,} bytes",
                "max_cell_length": f"has a cell of more than {limit:,} characters",
                "max_columns": f"has more than {limit:,} columns",
            }
            raise ValueError(f"{source} {excess[name]}. If that is meant, raise {argument(name)}")

    def check_file(self, path: Path) -> None:
        """A gzip file's own record of its size wraps at 4 GB, so it is unpacked and not kept."""
        self.check("max_bytes", path.stat().st_size, path)
        if path.suffix.lower() != ".gz":
            return
        try:
            with gzip.open(path) as file:
                while file.read(2**20):
                    self.check("max_bytes", file.tell(), path)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is not a whole gzip file ({error})") from None

    def check_archive(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            self.check("max_bytes", sum(each.file_size for each in archive.infolist()), path)


def open_unpacked(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[Any] = opener(path, mode, encoding=encoding)
    return file
