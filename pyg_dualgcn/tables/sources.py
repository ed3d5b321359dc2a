"""Handing each input to the library that owns its format."""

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

from pyg_dualgcn.tables import frames, matrices, networks
from pyg_dualgcn.tables.networks import Network
from pyg_dualgcn.tables.options import Options
from pyg_dualgcn.tables.table import Table
from pyg_dualgcn.tables.text import parse_text, read_text

_WORKBOOKS = (".xlsx", ".xlsm")
_REFUSED = {
    "a workbook in a format other than .xlsx": ".xls .xlsb .ods .numbers",
    "an archive. Only .gz is unpacked": ".zip .tar .tgz .7z .rar .bz2 .xz .zst",
    "a pickle, which can hold code": ".pkl .pickle .gpickle .pt .pth .joblib",
    "a Graphviz file": ".dot .gv",
    "a JSON file, which is read only as features": ".json .jsonl .ndjson .cyjs",
    "an XML or HTML file": ".xml .xgmml .html .htm .rdf",
    "a graph or a matrix, which stands in the place of the edges": ".graphml .gexf .gml .npz",
    "a binary data file": ".npy .mat .h5 .hdf5 .h5ad .feather .arrow .rds .rdata .sav .dta",
    "a database": ".db .sqlite .sqlite3 .duckdb .mdb .accdb",
    "a document": ".pdf .doc .docx",
}
_BY_FIRST_LINE = {
    ".json": re.compile(rb'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{])'),
    ".xml": re.compile(rb"\s*<(\?xml|!doctype|html|graphml|gexf)", re.IGNORECASE),
    ".dot": re.compile(rb"\s*(strict +)?(di)?graph\b[^\n,]*\{"),
}


def open_network(source: Any, options: Options) -> Network:
    limits = options.limits
    if isinstance(source, nx.Graph):
        return networks.from_networkx(source, "the graph")
    if sparse.issparse(source) or isinstance(source, np.ndarray):
        return matrices.from_matrix(source, "the matrix", limits)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the edges table", options)

    path, suffix = _checked(source, "edges", options)
    if suffix in networks.FILES:
        return networks.read_network(path, networks.FILES[suffix])
    if suffix == ".npz":
        return matrices.read_npz(path, limits)
    if suffix in (".parquet", ".pq"):
        return _from_frame(frames.read_parquet(path, limits), str(path), options)
    if suffix in _WORKBOOKS:
        return _from_table(_sheet(path, "edges", options), options)
    text = _text(path, suffix, "edges", options)
    if text[:14].lower() == b"%%matrixmarket":
        return matrices.read_matrix_market(text, str(path), limits)
    if kind := networks.format_of(text, suffix):
        return networks.read_network(path, kind, text)
    return _from_table(parse_text(text, str(path), options), options)


def open_table(source: Any, role: str, options: Options) -> Table:
    if isinstance(source, pd.DataFrame):
        return frames.from_frame(source, f"the {role} table")
    if isinstance(source, Mapping) and role == "features":
        return _from_lists(source, "the features")
    path, suffix = _checked(source, role, options)
    if suffix in (".parquet", ".pq"):
        return frames.from_frame(frames.read_parquet(path, options.limits), str(path))
    if suffix in _WORKBOOKS:
        return _sheet(path, role, options)
    if suffix == ".json" and role == "features":
        try:
            lists = json.loads(read_text(path, options.for_table("encoding", role) or "utf-8"))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"{path} cannot be read as JSON: {error}") from None
        return _from_lists(lists, str(path))
    return parse_text(_text(path, suffix, role, options), str(path), options)


def has_node_sheet(source: Any, options: Options) -> bool:
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() not in _WORKBOOKS:
        return False
    if isinstance(options.sheet, Mapping) and "nodes" in options.sheet:
        return True
    return frames.sheet_for(Path(source).expanduser(), "nodes", options.limits) is not None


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
    options.limits.check_file(path)
    return path, Path(path.name.lower().removesuffix(".gz")).suffix


def _text(path: Path, suffix: str, role: str, options: Options) -> bytes:
    _refuse(path, suffix)
    text = read_text(path, options.for_table("encoding", role) or "utf-8")
    for implied, start in _BY_FIRST_LINE.items():
        if start.match(text[:1000]):
            _refuse(path, implied)
    return text


def _refuse(path: Path, suffix: str) -> None:
    for kind, suffixes in _REFUSED.items():
        if suffix in suffixes.split():
            raise ValueError(
                f"{path} is {kind}. Save a table as CSV, Parquet or .xlsx, and a graph as "
                f".graphml, .gexf, .gml, Pajek or Matrix Market"
            )


def _sheet(path: Path, role: str, options: Options) -> Table:
    return frames.read_sheet(path, role, options.for_table("sheet", role), options.limits)


def _from_frame(frame: Any, source: str, options: Options) -> Network:
    found = matrices.adjacency_frame(frame, source, options.limits)
    return found or _from_table(frames.from_frame(frame, source), options)


def _from_table(table: Table, options: Options) -> Network:
    if options.source_column is not None or options.target_column is not None:
        return Network(table)
    return matrices.adjacency_table(table, options.decimal, options.limits) or Network(table)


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
