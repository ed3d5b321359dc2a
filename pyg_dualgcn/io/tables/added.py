"""Labels in files of their own, such as suggestions that a person has filled in."""

import numpy as np
import pandas as pd

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.cells import plain_text
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.splits import split_positions
from pyg_dualgcn.io.tables.table import Table, as_cells, first_row, listed, positions_in


def label_names(file: Table, options: Options) -> list[str]:
    """The file's own label columns: those that are named, or else the first after the ids."""
    wanted = as_list(options.label_column)
    is_found = all(isinstance(name, int) or file.find(name) is not None for name in wanted)
    if wanted and (is_found or (len(_free(file)) > 1 and file.find("label") is None)):
        return [file.columns[file.position("label_column", name)] for name in wanted]
    return [file.columns[_free(file)[0]]]


def _free(file: Table) -> list[int]:
    if len(file.columns) < 2:
        raise ValueError(
            f"{file.source} has one column. It needs the ids, and then their labels. If its rows "
            f"are the nodes in order, pass id_column=False"
        )
    split = split_positions(file, None, {0})
    return [at for at in range(1, len(file.columns)) if at not in split] or [1]


def merged_labels(ids: Array, columns: dict[str, Array], files: list[Table]) -> Table:
    """A table of label columns with a row for each of ``ids``. A later file has the last word,
    and an empty cell has none.

    ``columns`` are the label columns by name, with the node table's cells if it has them.
    """
    merged = {
        name: np.append(cells, np.full(len(ids) - len(cells), "", object))
        for name, cells in columns.items()
    }
    for file in files:
        if len(merged) > 1 and None in map(file.find, merged):
            raise ValueError(f"{file.source} must have the label columns {listed(list(merged))}")
        rows = rows_of(file, ids)
        for name, cells in merged.items():
            position = file.find(name, "label") or _free(file)[0]
            given = np.array(list(map(plain_text, file.texts(position))), object)
            _check_unanimous(file, rows, given)
            cells[rows[given != ""]] = given[given != ""]
    source = f"the labels of {' and '.join(file.source for file in files)}"
    names = np.array(list(map(repr, ids)), object)
    return Table(source, list(map(as_cells, merged.values())), names, list(merged), "id")


def rows_of(file: Table, ids: Array) -> Array:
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
