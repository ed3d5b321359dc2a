"""Handing each input to the library that owns its format."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.tables.formats import frames, graphs, matrices, workbooks
from pyg_dualgcn.io.tables.formats.delimited import parse_text, read_text
from pyg_dualgcn.io.tables.formats.graphs import Network
from pyg_dualgcn.io.tables.options import Options, open_unpacked
from pyg_dualgcn.io.tables.table import Table

WORKBOOKS = (".xlsx", ".xlsm")
# By suffix, a function from a path, its role and the options to a Table or a DataFrame. Any other
# file is delimited text, a matrix, or one of `graphs.FORMATS`.
TABLE_FORMATS: dict[str, Callable[[Path, str, Options], Any]] = {
    **dict.fromkeys(WORKBOOKS, workbooks.read_sheet),
    **dict.fromkeys(
        (".parquet", ".pq"), lambda path, _, options: frames.read_parquet(path, options.limits)
    ),
}
_AS_EDGES, _AS_FEATURES = (".npz", ".mtx", *graphs.FORMATS), (".npz", ".mtx", ".json")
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
    if isinstance(source, nx.Graph):
        return graphs.from_networkx(source, "the graph")
    if _is_matrix(source):
        return matrices.from_matrix(source, "the matrix", options)
    content, name = _content(source, "edges", options, _AS_EDGES)
    if isinstance(content, Network):
        return content
    if isinstance(content, pd.DataFrame):
        found = matrices.adjacency_frame(content, name, options)
        return found or _from_table(frames.from_frame(content, name), options)
    return _from_table(content, options)


def open_table(source: Any, role: str, options: Options) -> Table:
    return _as_table(*_content(source, role, options, ()))


def open_features(source: Any, options: Options) -> Any:
    """A table, or a matrix with a row for each node."""
    content, name = source, "the features"
    if not (_is_matrix(source) or isinstance(source, Mapping)):
        content, name = _content(source, "features", options, _AS_FEATURES)
    return content if _is_matrix(content) else _as_table(content, name)


def node_sheet(source: Any, options: Options) -> str | None:
    """Of the workbook that has the edges."""
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() not in WORKBOOKS:
        return None
    if isinstance(options.sheet, Mapping) and "nodes" in options.sheet:
        return options.sheet["nodes"]
    return workbooks.sheet_for(Path(source).expanduser(), "nodes", options.limits)


def _content(source: Any, role: str, options: Options, allowed: tuple[str, ...]) -> tuple[Any, str]:
    """What the source holds, and its name. ``allowed`` are its formats other than tables."""
    if isinstance(source, pd.DataFrame):
        return source, f"the {role} table"
    if not isinstance(source, str | os.PathLike):
        others = ", a NetworkX graph, a SciPy matrix" if role == "edges" else ""
        raise TypeError(
            f"'{role}' must be a path{others} or a pandas DataFrame (got {type(source).__name__})"
        )
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"The {role} file {path} does not exist")
    if not path.is_dir():
        options.limits.check_file(path)
        return _read(path, role, options, allowed), str(path)
    if path.suffix.lower() not in (".parquet", ".pq"):
        raise ValueError(
            f"{path} is a folder. Pass its files as {argument('edges')}, {argument('features')} "
            f"and {argument('labels')}, with {argument('id_column', False)} if their rows have no "
            f"ids. For linked tables, use read_tables"
        )
    return frames.parquet_table(path, options.limits), str(path)


def _read(path: Path, role: str, options: Options, allowed: tuple[str, ...]) -> Any:
    suffix, name = Path(path.name.lower().removesuffix(".gz")).suffix, str(path)
    if suffix in TABLE_FORMATS:
        return TABLE_FORMATS[suffix](path, role, options)
    _refuse(path, suffix, allowed)
    if suffix in (".graphml", ".gexf"):  # XML states its own encoding.
        with open_unpacked(path, "rb") as file:
            return graphs.read_network(file.read(), suffix, name, options.limits)
    if suffix == ".npz":
        matrix = matrices.read_npz(path, options)
        return matrices.from_matrix(matrix, name, options) if role == "edges" else matrix

    text = read_text(path, options.for_table("encoding", role) or "utf-8")
    if suffix not in allowed or suffix == ".mtx":
        implied = (each for each, start in _BY_FIRST_LINE.items() if start.match(text[:1000]))
        _refuse(path, suffix := next(implied, ""), allowed)
    if suffix == ".mtx":
        matrix = matrices.read_matrix_market(text, name)
        return matrices.from_matrix(matrix, name, options, first=1) if role == "edges" else matrix
    if allowed == _AS_EDGES and (suffix := graphs.format_of(text, suffix)):
        return graphs.read_network(text, suffix, name, options.limits)
    if suffix != ".json":
        return parse_text(text, name, options)
    try:
        return json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read as JSON: {error}") from None


def _is_matrix(content: Any) -> bool:
    return sparse.issparse(content) or isinstance(content, np.ndarray)


def _refuse(path: Path, suffix: str, allowed: tuple[str, ...]) -> None:
    for kind, suffixes in _REFUSED.items():
        if suffix in suffixes.split() and suffix not in allowed:
            raise ValueError(
                f"{path} is {kind}. Save a table as CSV, Parquet or .xlsx, and a graph as "
                f".graphml, .gexf, .gml, .json, Pajek or Matrix Market"
            )


def _from_table(table: Table, options: Options) -> Network:
    if options.source_column is not None or options.target_column is not None:
        return Network(table)
    found = matrices.adjacency_table(table, options) or matrices.incidence_table(table, options)
    return found or graphs.from_edge_table(table)


def _as_table(content: Any, name: str) -> Table:
    if isinstance(content, pd.DataFrame):
        return frames.from_frame(content, name)
    return content if isinstance(content, Table) else _from_lists(content, name)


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
