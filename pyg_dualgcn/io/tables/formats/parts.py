"""One table in several files, as Spark, Hive and monthly exports write it."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from pyg_dualgcn.io.tables.limits import Limits
from pyg_dualgcn.io.tables.table import Table, as_cells, listed


def files_below(folder: Path) -> list[Path]:
    """Without empty and hidden files, or a job's own, such as ``_SUCCESS``."""
    if (folder / "_delta_log").exists():
        raise ValueError(f"{folder} is a Delta table, whose files keep deleted rows. Export it")
    files = (each for each in sorted(folder.rglob("*")) if each.is_file() and each.stat().st_size)
    return [each for each in files if all(p[0] not in "._" for p in each.relative_to(folder).parts)]


def read_parts(
    folder: Path, files: list[Path], read: Callable[[Path], Table], limits: Limits
) -> Table:
    """A subfolder such as ``date=2024-01-31`` gives its files a column."""
    parts, size = [], 0
    for file in files:
        parts.append(part := read(file))
        for name, sign, text in (p.partition("=") for p in file.parent.relative_to(folder).parts):
            if sign and part.find(name) is None:
                cell = "" if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
                cell = str(int(cell)) if cell.isdecimal() else cell  # As in `month=01`.
                part.rename([*part.columns, name])
                part.values.append(as_cells([cell] * len(part)))
        limits.check("max_bytes", size := size + sum(each.nbytes for each in part.values), folder)
    return stacked(parts, str(folder))


def stacked(parts: list[Table], source: str) -> Table:
    """A column that only some parts have is empty in the others."""
    if not parts:
        raise ValueError(f"{source} holds no table")
    table = Table(source, [], np.arange(sum(map(len, parts))) + 1, [], "row")
    table.separator = parts[0].separator
    for part in parts:
        new = [name for name in part.columns if table.find(name) is None]
        if new and len(part.columns) - len(new) < min(len(table.columns), len(new)):
            raise ValueError(
                f"{part.source} is no part of the same table as {parts[0].source}, which lacks "
                f"{listed(new)}. Keep each table in a folder of its own"
            )
        table.rename([*table.columns, *new])
        table.types |= part.types
    for name in table.columns:
        found = [(part, part.find(name)) for part in parts]
        cells = [
            as_cells([""] * len(part)) if at is None else part.values[at] for part, at in found
        ]
        table.values.append(pa.concat_arrays(cells))
    return table
