"""DataFrames, Parquet files and workbooks as tables."""

import contextlib
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from pyg_dualgcn.tables.limits import Limits
from pyg_dualgcn.tables.table import TEXT, Cells, Table, as_cells, listed
from pyg_dualgcn.tables.text import gather_rows, stack_rows

_SHEETS = {"edges": ("edge", "link"), "nodes": ("node", "vert")}  # How their names begin.


def from_frame(frame: Any, source: str) -> Table:
    if any(name is not None for name in frame.index.names):  # As after set_index("id").
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    names = [str(name).strip() for name in frame.columns]
    table = Table(source, [], np.arange(len(frame)), names, "row")
    for name, (_, column) in zip(names, frame.items(), strict=True):
        table.values.append(_as_cells(column))
        if pd.api.types.is_numeric_dtype(column):
            table.types[name] = "number"
        elif isinstance(column.dtype, pd.CategoricalDtype):
            table.types[name] = "category"
    table.drop_rows_like([""] * len(names))
    return table


def read_parquet(path: Path, limits: Limits) -> Any:
    try:
        layout = pa.parquet.ParquetDataset(path).fragments
        groups = [each.metadata.row_group(i) for each in layout for i in range(each.num_row_groups)]
        limits.check("max_columns", max((each.num_columns for each in groups), default=0), path)
        # A run of equal values takes next to no room in the file, and eight bytes each here.
        sizes = (
            max(column.total_uncompressed_size, 8 * column.num_values)
            for group in groups
            for column in map(group.column, range(group.num_columns))
        )
        limits.check("max_bytes", sum(sizes), path)
        return pd.read_parquet(path, dtype_backend="numpy_nullable")  # Large ids stay exact.
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def sheet_for(path: Path, role: str, limits: Limits) -> str | None:
    """The sheet that is named for the role."""
    with _workbook(path, limits) as book:
        starts = _SHEETS.get(role, (role.removesuffix("s"),))
        return next((name for name in book.sheetnames if name.casefold().startswith(starts)), None)


def read_sheet(path: Path, role: str, name: str | None, limits: Limits) -> Table:
    name = name or sheet_for(path, role, limits)
    with _workbook(path, limits) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Programs misstate them.
        filled = [each.title for each in book.worksheets if any(map(any, each.values))]
        if name is None and len(filled) == 1:
            name = filled[0]
        if name not in filled:
            raise ValueError(
                f"{path} has rows in the sheets {listed(filled) or 'none'}. Say which holds the "
                f"{role}, with sheet={{{role!r}: NAME}}"
            )
        source, rows = f"{path}, sheet {name!r}", enumerate(book[name].values, 1)
        texts = ((line, list(map(as_text, row))) for line, row in rows if row)
        table = stack_rows([gather_rows(texts, source, limits)], source, limits)
    table.unit, table.widths = "row", np.full(len(table), len(table.values))
    return table


@contextlib.contextmanager
def _workbook(path: Path, limits: Limits) -> Iterator[Any]:
    from openpyxl import load_workbook

    try:
        limits.check_archive(path)
        with contextlib.closing(load_workbook(path, read_only=True, data_only=True)) as book:
            yield book
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} cannot be read as an Excel workbook: {error}") from None


def _as_cells(column: Any) -> Cells:
    if pd.api.types.is_integer_dtype(column) or pd.api.types.is_float_dtype(column):
        dense = column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column
        numbers = pa.chunked_array([pa.array(dense, from_pandas=True)]).combine_chunks()
        return _numbers_as_cells(numbers).fill_null("")
    if column.dtype == object:
        column = column.map(
            lambda value: value if pd.api.types.is_scalar(value) else as_text(value)
        )
    codes, values = pd.factorize(column)
    return as_cells([*map(as_text, values.tolist()), ""]).take(
        np.where(codes < 0, len(values), codes)
    )


def _numbers_as_cells(numbers: Any) -> Cells:
    if pa.types.is_integer(numbers.type):
        return numbers.cast(TEXT)
    # One missing value turns a column of integers into floats, and 7 must still be "7".
    numbers = numbers.cast(pa.float64())
    is_whole = pc.and_(pc.equal(numbers, pc.floor(numbers)), pc.less(pc.abs(numbers), 2.0**53))
    whole = pc.if_else(is_whole, numbers, 0.0).cast(pa.int64())
    return pc.if_else(is_whole, whole.cast(TEXT), numbers.cast(TEXT))


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":  # Far quicker than `str`.
        return f"[{', '.join(pa.array(value.ravel()).cast(TEXT).to_pylist())}]"
    if isinstance(value, np.ndarray | set):  # NumPy would leave out the middle of a long one.
        value = value.tolist() if isinstance(value, np.ndarray) else sorted(value, key=str)
    if isinstance(value, list):
        value = [each.item() if isinstance(each, np.generic) else each for each in value]
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return f"{value:.0f}" if whole else unicodedata.normalize("NFC", str(value).strip())
