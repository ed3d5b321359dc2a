"""NetworkX graphs and graph files, as an edge table and a node table."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pyg_dualgcn.tables.frames import as_text, from_frame
from pyg_dualgcn.tables.limits import open_unpacked
from pyg_dualgcn.tables.table import Table, listed

FILES = {".graphml": "GraphML", ".gexf": "GEXF", ".gml": "GML"}
_BY_FIRST_LINES = {
    "Pajek": re.compile(rb"(\s*%.*\n)*\s*\*(vertices|network)\s", re.IGNORECASE),
    "a NetworkX edge list": re.compile(rb"(#.*\n)*[^\s,]+[ \t,][^\s,]+[ \t,]\{('.*)?\}\n"),
}
_DRAWING = {"Pajek": ("id", "x", "y", "shape"), "GEXF": ("viz",), "GML": ("graphics",)}


@dataclass
class Network:
    """What stands in the place of an edge table."""

    edges: Table
    nodes: Table | None = None  # With the ids in its first column.
    is_numbered: bool = False  # Its nodes have positions, and no ids of their own.


def format_of(text: bytes, suffix: str) -> str | None:
    if suffix in (".sif", ".adjlist"):
        return {".sif": "SIF", ".adjlist": "a NetworkX adjacency list"}[suffix]
    return next(
        (name for name, start in _BY_FIRST_LINES.items() if start.match(text[: 2**16])), None
    )


def read_network(path: Path, kind: str, text: bytes | None = None) -> Network:
    """XML and GML state their own encodings. The others come as ``text``."""
    try:
        with open_unpacked(path, "rb") if text is None else io.BytesIO(text) as file:
            graph = _READERS[kind](file)
    except Exception as error:  # The parsers have no exception in common.
        raise ValueError(f"{path} cannot be read as {kind}: {error}") from None
    for _, attributes in graph.nodes(data=True):
        for name in _DRAWING.get(kind, ()):
            attributes.pop(name, None)
    return from_networkx(graph, str(path))


def from_networkx(graph: Any, source: str) -> Network:
    ids = {node: as_text(node) for node in graph}
    if len(set(ids.values())) < len(ids):
        texts = pd.Series(list(ids.values()))
        raise ValueError(
            f"Several nodes of {source} are written {listed(texts[texts.duplicated()].tolist())}, "
            f"and ids are text. Rename them"
        )
    nodes = pd.DataFrame([each for _, each in graph.nodes(data=True)], range(len(ids)))
    # Some formats give every node its id as a label.
    copies = [name for name in nodes if list(map(as_text, nodes[name])) == list(ids.values())]
    nodes = nodes.drop(columns=copies)
    nodes.insert(0, "node id" if "id" in nodes else "id", np.array(list(ids.values()), object))

    edges = pd.DataFrame([each for *_, each in graph.edges(data=True)], range(len(graph.edges)))
    edges = edges.drop(columns=["source", "target", "id"], errors="ignore")
    for name in edges:
        if str(name).casefold() == "weight":  # NetworkX takes a missing one for 1.
            edges[name] = edges[name].fillna(1)
    for end, name in enumerate(("source", "target")):
        edges.insert(end, name, np.array([ids[pair[end]] for pair in graph.edges()], object))
    return Network(from_frame(edges, source), from_frame(nodes, source))


def _gml(file: Any) -> Any:
    """A node's label is its name if no other has the same."""
    graph = nx.read_gml(file, label=None)
    names = nx.get_node_attributes(graph, "label")
    return nx.relabel_nodes(graph, names) if len(set(names.values())) == len(graph) else graph


def _edge_list(file: Any) -> Any:
    lines = file.read().decode().splitlines()
    first = next(line for line in lines if not line.startswith("#"))
    separator = next((mark for mark in "\t," if mark in first.partition("{")[0]), None)
    return nx.parse_edgelist(lines, delimiter=separator, create_using=nx.MultiDiGraph)


def _sif(file: Any) -> Any:
    """A source, a kind of edge and any number of targets in each line."""
    text, graph = file.read().decode(), nx.DiGraph()
    separator = "\t" if "\t" in text else None
    for line in filter(str.strip, text.splitlines()):
        source, *others = line.strip().split(separator)
        graph.add_node(source)
        graph.add_edges_from((source, target) for target in others[1:])
    return graph


_READERS = {
    "GraphML": nx.read_graphml,
    "GEXF": nx.read_gexf,
    "GML": _gml,
    "Pajek": nx.read_pajek,
    "SIF": _sif,
    "a NetworkX edge list": _edge_list,
    "a NetworkX adjacency list": lambda file: nx.read_adjlist(file, create_using=nx.DiGraph),
}
