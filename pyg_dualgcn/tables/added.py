"""Labels in files of their own, such as suggestions that a person has filled in."""

import numpy as np
import pandas as pd

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.cells import plain_text
from pyg_dualgcn.tables.headers import name_node_columns
from pyg_dualgcn.tables.table import Table, as_cells, first_row, listed, positions_in


def name_label_columns(file: Table, ids: Array, wanted: list[object]) -> None:
    name_node_columns(file, as_cells(ids), ["label", *wanted], None)
    if len(file.columns) < 2:
        raise ValueError(f"{file.source} has one column. It needs the ids, and then their labels")


def merged_labels(ids: Array, columns: dict[str, Array], files: list[Table]) -> Table:
    """A table of label columns with a row for each of ``ids``. A later file has the last word,
    and an empty cell has none.

    ``columns`` are those of the node table, by name. Without any, a file's second is the label.
    """
    merged = {
        name: np.append(cells, [""] * (len(ids) - len(cells))) for name, cells in columns.items()
    }
    for file in files:
        if len(merged) > 1 and None in map(file.find, merged):
            raise ValueError(f"{file.source} must have the label columns {listed(list(merged))}")
        merged = merged or {file.columns[1]: np.full(len(ids), "", object)}
        rows = _rows_of(file, ids)
        for name, cells in merged.items():
            position = file.find(name, "label")
            given = np.array(list(map(plain_text, file.texts(position or 1))), object)
            _check_unanimous(file, rows, given)
            cells[rows[given != ""]] = given[given != ""]
    source = f"the labels of {' and '.join(file.source for file in files)}"
    names = np.array(list(map(repr, ids)), object)
    return Table(source, list(map(as_cells, merged.values())), names, list(merged), "id")


def _rows_of(file: Table, ids: Array) -> Array:
    """A spreadsheet saves ``007`` as ``7``, which is taken back where no node has that id."""
    file.filled(0, "id")
    texts = file.texts(0)
    rows = positions_in(ids, texts)
    rows = np.where(rows < 0, positions_in(ids, list(map(plain_text, texts))), rows)
    if (rows < 0).any():
        short = pd.Series(range(len(ids)), [text.lstrip("0") or "0" for text in ids])
        short = short[~short.index.duplicated(keep=False)]
        rows = np.where(rows < 0, short.reindex(texts, fill_value=-1), rows)
    if (row := first_row(rows < 0)) is not None:
        raise file.error(row, f"the id {texts[row]!r} is not a node of the graph. Correct it")
    return rows


def _check_unanimous(file: Table, rows: Array, given: Array) -> None:
    labels = pd.DataFrame({"node": rows, "label": given})[given != ""].drop_duplicates()
    if len(repeats := labels.index[labels.duplicated("node")]):
        row = int(repeats[0])
        raise file.error(row, f"the id {file.cell(row, 0)!r} has another label above. Keep one")
