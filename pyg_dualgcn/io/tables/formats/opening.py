"""Handing each input to the library that owns its format."""

import io
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from pyg_dualgcn.io.tables.formats import frames, graphs, matrices, workbooks
from pyg_dualgcn.io.tables.formats.delimited import parse_text, read_text
from pyg_dualgcn.io.tables.formats.graphs import Network
from pyg_dualgcn.io.tables.limits import open_unpacked
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import Table

_WORKBOOKS = (".xlsx", ".xlsm")
_REFUSED = {
    "a workbook in a format other than .xlsx": ".xls .xlsb .ods .numbers",
    "an archive. Only .gz is unpacked": ".zip .tar .tgz .7z .rar .bz2 .xz .zst",
    "a pickle, which can hold code": ".pkl .pickle .gpickle .pt .pth .joblib",
    "a Graphviz file": ".dot .gv",
    "a JSON file, which is read only as a graph or as features": ".json .jsonl .ndjson .cyjs",
    "an XML or HTML file": ".xml .xgmml .html .htm .rdf",
    "a graph or a matrix, which stands in the place of the edges": ".graphml .gexf .gml .npz .mtx",
    "a binary data file": ".npy .mat .h5 .hdf5 .h5ad .feather .arrow .rds .rdata .sav .dta",
    "a database": ".db .sqlite .sqlite3 .duckdb .mdb .accdb",
    "a document": ".pdf .doc .docx",
}
_BY_FIRST_LINE = {
    ".json": re.compile(rb'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{])'),
    ".xml": re.compile(rb"\s*<(\?xml|!doctype|html|graphml|gexf)", re.IGNORECASE),
    ".mtx": re.compile(rb"%%MatrixMarket", re.IGNORECASE),
    ".dot": re.compile(rb"\s*(strict +)?(di)?graph\b[^\n,]*\{"),
}


def open_network(source: Any, options: Options) -> Network:
    limits = options.limits
    if isinstance(source, nx.Graph):
        return graphs.from_networkx(source, "the graph")
    if sparse.issparse(source) or isinstance(source, np.ndarray):
        return matrices.from_matrix(source, "the matrix", options)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the edges table", options)

    path, suffix = _checked(source, "edges", options)
    if suffix in graphs.XML_FILES:
        return graphs.read_network(path, graphs.XML_FILES[suffix], limits)
    if suffix == ".npz":
        return matrices.from_matrix(matrices.read_npz(path, options), str(path), options)
    if path.is_dir():
        return _from_table(open_table(path, "edges", options), options)
    if suffix in (".parquet", ".pq"):
        return _from_frame(frames.read_parquet(path, limits), str(path), options)
    if suffix in _WORKBOOKS:
        return _from_table(workbooks.read_sheet(path, "edges", options), options)
    if suffix not in (*graphs.TEXT_FILES, ".mtx"):
        _refuse(path, suffix)
    text = _text(path, "edges", options)
    if text[:14].lower() == b"%%matrixmarket":
        matrix = matrices.read_matrix_market(text, str(path))
        return matrices.from_matrix(matrix, str(path), options, first=1)
    if kind := graphs.format_of(text, suffix):
        return graphs.read_network(path, kind, limits, text)
    return _from_table(_parsed(text, path, options), options)


def open_table(source: Any, role: str, options: Options) -> Table:
    if isinstance(source, pd.DataFrame):
        return frames.from_frame(source, f"the {role} table")
    if isinstance(source, Mapping) and role == "features":
        return _from_lists(source, "the features")
    path, suffix = _checked(source, role, options)
    if suffix in (".parquet", ".pq"):
        return frames.parquet_table(path, options.limits)
    if suffix in _WORKBOOKS:
        return workbooks.read_sheet(path, role, options)
    if suffix == ".json" and role == "features":
        try:
            lists = json.loads(_text(path, role, options))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"{path} cannot be read as JSON: {error}") from None
        return _from_lists(lists, str(path))
    _refuse(path, suffix)
    return _parsed(_text(path, role, options), path, options)


def open_features(source: Any, options: Options) -> Any:
    """A table, or a matrix with a row for each node."""
    if sparse.issparse(source) or isinstance(source, np.ndarray):
        return source
    if isinstance(source, str | os.PathLike):
        path, suffix = _checked(source, "features", options)
        if suffix == ".npz":
            return matrices.read_npz(path, options)
        with open_unpacked(path, "rb") if path.is_file() else io.BytesIO() as file:
            if file.read(14).lower() == b"%%matrixmarket":
                return matrices.read_matrix_market(_text(path, "features", options), str(path))
    return open_table(source, "features", options)


def node_sheet(source: Any, options: Options) -> str | None:
    """Of the workbook that has the edges."""
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() not in _WORKBOOKS:
        return None
    if isinstance(options.sheet, Mapping) and "nodes" in options.sheet:
        return options.sheet["nodes"]
    return workbooks.sheet_for(Path(source).expanduser(), "nodes", options.limits)


def _checked(source: Any, role: str, options: Options) -> tuple[Path, str]:
    """The path, and the suffix of what it holds."""
    if not isinstance(source, str | os.PathLike):
        others = ", a NetworkX graph, a SciPy matrix" if role == "edges" else ""
        raise TypeError(
            f"'{role}' must be a path{others} or a pandas DataFrame (got {type(source).__name__})"
        )
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"The {role} file {path} does not exist")
    if path.is_dir() and path.suffix.lower() not in (".parquet", ".pq"):
        raise ValueError(
            f"{path} is a folder. Pass its files as edges=FILE, features=FILE and labels=FILE, "
            f"with id_column=False if their rows have no ids. For linked tables, use read_tables"
        )
    options.limits.check_file(path)
    return path, Path(path.name.lower().removesuffix(".gz")).suffix


def _text(path: Path, role: str, options: Options) -> bytes:
    return read_text(path, options.for_table("encoding", role) or "utf-8")


def _parsed(text: bytes, path: Path, options: Options) -> Table:
    for implied, start in _BY_FIRST_LINE.items():
        if start.match(text[:1000]):
            _refuse(path, implied)
    return parse_text(text, str(path), options)


def _refuse(path: Path, suffix: str) -> None:
    for kind, suffixes in _REFUSED.items():
        if suffix in suffixes.split():
            raise ValueError(
                f"{path} is {kind}. Save a table as CSV, Parquet or .xlsx, and a graph as "
                f".graphml, .gexf, .gml, .json, Pajek or Matrix Market"
            )


def _from_frame(frame: Any, source: str, options: Options) -> Network:
    found = matrices.adjacency_frame(frame, source, options)
    return found or _from_table(frames.from_frame(frame, source), options)


def _from_table(table: Table, options: Options) -> Network:
    if options.source_column is not None or options.target_column is not None:
        return Network(table)
    found = matrices.adjacency_table(table, options) or matrices.incidence_table(table, options)
    return found or graphs.from_edge_table(table)


def _from_lists(lists: Any, source: str) -> Table:
    """Lists of one length that no set could be are vectors. Others name a node's features."""
    if not isinstance(lists, Mapping) or not all(
        isinstance(each, list | tuple | np.ndarray) for each in lists.values()
    ):
        raise ValueError(f'{source} must give a list for each node, as in {{"ann": [3, 17]}}')
    frame = pd.DataFrame({"id": list(lists), "feature": list(map(list, lists.values()))})
    entries = frame.explode("feature").dropna()
    numbers = pd.to_numeric(entries["feature"], errors="coerce")
    could_be_sets = not (
        (numbers % 1 > 0).any() or (numbers < 0).any() or entries.duplicated().any()
    )
    if frame["feature"].map(len).nunique() > 1 or numbers.isna().any() or could_be_sets:
        table = frames.from_frame(entries, source)
    else:
        table = frames.from_frame(frame, source)
        table.types["feature"] = "vector"
    table.unit = "entry"
    return table
