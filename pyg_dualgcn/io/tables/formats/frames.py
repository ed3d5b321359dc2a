"""DataFrames, Parquet files, and one table in several files, as Spark and Hive write it."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from torch import Tensor

from pyg_dualgcn.io.tables.options import Limits
from pyg_dualgcn.io.tables.table import TEXT, Cells, Table, as_cells, listed

_COMMA_NUMBER = re.compile(r"\D{0,4}[\d. ]+,\d+\D{0,4}")


def from_frame(frame: Any, source: str) -> Table:
    if any(name is not None for name in frame.index.names):  # As after set_index("id").
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    names = [str(name).strip() for name in frame.columns]
    table = Table(source, [], np.arange(len(frame)), names, "row")
    if frame.index.nlevels == 1 and not frame.index.equals(pd.RangeIndex(len(frame))):
        table.index = frame.index
    for name, (_, column) in zip(names, frame.infer_objects().items(), strict=True):
        table.values.append(cells_of(column))
        if pd.api.types.is_numeric_dtype(column) or pd.api.types.infer_dtype(column) == "decimal":
            table.types[name] = "number"
        elif isinstance(column.dtype, pd.CategoricalDtype):
            table.types[name] = "category"
    table.drop_rows_like([""] * len(names))
    return table


def parquet_table(path: Path, limits: Limits) -> Table:
    if path.is_dir():
        return read_parts(path, files_below(path), lambda part: parquet_table(part, limits), limits)
    return from_frame(read_parquet(path, limits), str(path))


def read_parquet(path: Path, limits: Limits) -> Any:
    try:
        layout = pa.parquet.read_metadata(path)
        groups = list(map(layout.row_group, range(layout.num_row_groups)))
        limits.check("max_columns", layout.num_columns, path)
        # A run of equal values takes next to no room in the file, and eight bytes each here.
        sizes = (
            max(column.total_uncompressed_size, 8 * column.num_values)
            for group in groups
            for column in map(group.column, range(group.num_columns))
        )
        limits.check("max_bytes", sum(sizes), path)
        # Large ids stay exact, and Spark's year 9999 does not overflow as nanoseconds.
        exact = {"dtype_backend": "numpy_nullable", "coerce_int96_timestamp_unit": "us"}
        return pd.read_parquet(path, partitioning=None, **exact)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def cells_of(column: Any) -> Cells:
    if pd.api.types.is_integer_dtype(column) or pd.api.types.is_float_dtype(column):
        dense = column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column
        numbers = pa.chunked_array([pa.array(dense, from_pandas=True)]).combine_chunks()
        return _numbers_as_cells(numbers).fill_null("")
    if column.dtype == object:
        column = column.map(lambda cell: cell if pd.api.types.is_scalar(cell) else as_text(cell))
    codes, values = pd.factorize(column)
    is_mixed = pd.api.types.infer_dtype(values).startswith("mixed")
    spell = without_decimal_mark if is_mixed and has_comma_numbers(values) else as_text
    texts = as_cells([*map(spell, values.tolist()), ""])
    return texts.take(np.where(codes < 0, len(values), codes))


def has_comma_numbers(values: Iterable[object]) -> bool:
    return any(isinstance(value, str) and _COMMA_NUMBER.fullmatch(value) for value in values)


def without_decimal_mark(value: object) -> str:
    """The number 1.713 as ``1713e-3``, which means the same beside text such as ``0,49``."""
    text = as_text(value)
    if not isinstance(value, float) or "." not in text:
        return text
    exponent = int(Decimal(text).as_tuple().exponent)
    return f"{Decimal(text).scaleb(-exponent)}e{exponent}"


def _numbers_as_cells(numbers: Any) -> Cells:
    if pa.types.is_integer(numbers.type):
        return numbers.cast(TEXT)
    # One missing value turns a column of integers into floats, and 7 must still be "7".
    numbers = numbers.cast(pa.float64())
    is_whole = pc.and_(pc.equal(numbers, pc.floor(numbers)), pc.less(pc.abs(numbers), 2.0**53))
    whole = pc.if_else(is_whole, numbers, 0.0).cast(pa.int64())
    return pc.if_else(is_whole, whole.cast(TEXT), numbers.cast(TEXT))


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return unicodedata.normalize("NFC", (value or "").strip())
    if isinstance(value, Tensor):
        value = value.squeeze().numpy(force=True)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":  # Far quicker than `str`.
        return f"[{', '.join(pa.array(value.ravel()).cast(TEXT).to_pylist())}]"
    if isinstance(value, np.ndarray | set | list | dict):
        value = _literal(value)
        if isinstance(value, list) and {*map(type, value)} <= {int, float, type(None)}:
            return str(value).replace("None", "nan")
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return f"{value:.0f}" if whole else unicodedata.normalize("NFC", str(value).strip())


def _literal(value: Any) -> Any:
    """In the plain types whose text can be parsed again."""
    if isinstance(value, np.ndarray | np.generic):  # NumPy would leave out a long one's middle.
        value = value.tolist()
    if isinstance(value, dict):
        return {_literal(key): _literal(each) for key, each in value.items()}
    if isinstance(value, set):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_literal, value))
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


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
