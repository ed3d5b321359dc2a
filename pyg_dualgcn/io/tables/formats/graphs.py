"""NetworkX graphs and graph files, as an edge table and a node table."""

import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.tables.formats.frames import as_text, from_frame
from pyg_dualgcn.io.tables.options import BYTES_A_NODE, Limits
from pyg_dualgcn.io.tables.table import Table, equals, listed, positions_in

_BY_FIRST_LINES = {
    "pajek": re.compile(rb"(\s*%.*\n)*\s*\*(vertices|network)\s", re.IGNORECASE),
    "edgelist": re.compile(rb"(#.*\n)*[^\s,]+[ \t,][^\s,]+[ \t,]\{('.*)?\}\n"),
}
_DRAWING = {"viz", "graphics", "LabelGraphics", "shape_type"}
_PAJEK_DRAWING = {"ic", "bc", "bw", "x_fact", "y_fact", "c", "w", "p"}
# These may be measurements, unless a drawing program has left its other attributes beside them.
_LAYOUT = {"x", "y", "z", "size", "r", "g", "b", "color", "shape"}
_SIGNS_OF_LAYOUT = ({"x", "y", "size", "r", "g", "b"}, {"x", "y", "shape_type"})


@dataclass
class Network:
    """What stands in the place of an edge table."""

    edges: Table
    nodes: Table | None = None  # With the ids in its first column.
    is_numbered: bool = False  # Its nodes have positions, and no ids of their own.
    is_undirected: bool = False  # By the file's own statement.
    others: str | None = None  # How the ids of a matrix's columns begin, if they are not its rows.


def format_of(text: bytes, suffix: str) -> str:
    """The suffix, unless the first lines show a format that has none of its own."""
    found = (name for name, start in _BY_FIRST_LINES.items() if start.match(text[: 2**16]))
    return suffix if suffix in FORMATS else next(found, suffix)


def read_network(content: bytes, suffix: str, source: str, limits: Limits) -> Network:
    name, read = FORMATS[suffix]
    try:
        file = io.BytesIO(content)
        graph = read(file, limits) if read is _pajek else read(file)
    except Exception as error:  # The parsers have no exception in common.
        raise ValueError(f"{source} cannot be read as {name}: {error}") from None
    return from_networkx(graph, source)


def from_networkx(graph: Any, source: str) -> Network:
    ids = {node: as_text(node) for node in graph}
    if len(set(ids.values())) < len(ids):
        texts = pd.Series(list(ids.values()))
        raise ValueError(
            f"Several nodes of {source} are written {listed(texts[texts.duplicated()].tolist())}, "
            f"and ids are text. Rename them"
        )
    nodes = _attributes(graph.nodes(data=True), graph.graph.get("node_default", {}))
    # Some formats give every node its id as a label.
    copies = [name for name in nodes if list(map(as_text, nodes[name])) == list(ids.values())]
    nodes = nodes.drop(columns=copies)
    nodes.insert(0, "node id" if "id" in nodes else "id", np.array(list(ids.values()), object))

    edges = _attributes(graph.edges(data=True), graph.graph.get("edge_default", {}))
    edges = edges.drop(columns=["source", "target", "id"], errors="ignore")
    for name in edges:
        if str(name).casefold() == "weight":  # NetworkX takes a missing one for 1.
            edges[name] = edges[name].fillna(1)
    for end, name in enumerate(("source", "target")):
        edges.insert(end, name, np.array([ids[pair[end]] for pair in graph.edges()], object))
    table = from_frame(nodes, source)
    is_drawn = any(signs <= set(table.columns) for signs in _SIGNS_OF_LAYOUT)
    table.types |= dict.fromkeys(_DRAWING | _LAYOUT if is_drawn else _DRAWING, "drawing")
    network = Network(from_frame(edges, source), table, is_undirected=not graph.is_directed())
    network.edges.types |= dict.fromkeys(_DRAWING, "drawing")
    return network


def from_edge_table(table: Table) -> Network:
    """Neo4j exports the nodes and the edges in one table, with the nodes' columns first."""
    names = table.names or table.head[0].tolist()
    if names[0] != "_id" or "_start" not in names or "_end" not in names:
        return Network(table)
    table.take_header(lambda row: row == 0, lambda row: True, True)
    start = table.columns.index("_start")
    nodes, is_node = replace(table), ~equals(table.values[0], "")
    nodes.keep_rows(np.flatnonzero(is_node))
    nodes.keep_columns(range(start))
    table.keep_rows(np.flatnonzero(~is_node))
    table.keep_columns(range(start, len(table.columns)))
    if "_labels" in nodes.columns:
        position = nodes.columns.index("_labels")
        if len(nodes.values[position].unique()) < 2:
            nodes.drop_column(position)
    return Network(table, nodes)


def rename_nodes(network: Network, position: int) -> None:
    """Make the node attribute at this position the id."""
    nodes, edges = network.nodes, network.edges
    assert nodes is not None
    own, names = nodes.texts(0), nodes.filled(position, "id")
    if len(names.unique()) < len(own):
        raise ValueError(
            f"Several nodes of {nodes.source} have the same {nodes.columns[position]!r}, so it "
            f"cannot be the id. Leave {argument('id_column')} out"
        )
    for end in (0, 1):
        edges.replace(end, names.take(positions_in(own, edges.texts(end))))
    nodes.move_first(position)
    nodes.drop_column(1)


def _attributes(items: Any, defaults: dict[str, Any]) -> Any:
    return pd.DataFrame([defaults | attributes for *_, attributes in items], range(len(items)))


def _named(graph: Any) -> Any:
    """A node's label is its id if no other has the same."""
    names = nx.get_node_attributes(graph, "label")
    return nx.relabel_nodes(graph, names) if len(set(names.values())) == len(graph) else graph


def _gml(file: Any) -> Any:
    """NetworkX takes only ASCII, and repeated edges only if the file announces them."""
    text = file.read().decode().encode("ascii", "xmlcharrefreplace").decode()
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    return _named(nx.parse_gml(text, label=None))


def _json(file: Any) -> Any:
    """As NetworkX and D3 write it, or Cytoscape."""
    content = json.load(file)
    if "elements" in content:
        elements = content["elements"]
        content = {key: [each["data"] for each in elements[key]] for key in ("nodes", "edges")}
    if "nodes" not in content or not ("links" in content or "edges" in content):
        raise ValueError('it needs the lists "nodes" and "edges". Save a table as CSV')
    key = "links" if "links" in content else "edges"
    graph = nx.node_link_graph(content | {"multigraph": True}, directed=True, edges=key)
    if len(graph) != len(content["nodes"]):
        raise ValueError('each node needs an "id" of its own, and the edges must use those')
    return graph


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


def _pajek(file: Any, limits: Limits) -> Any:
    """NetworkX's parser takes comments and the headings of later sections for edges."""
    graph, edges, section, row, first_kind = nx.MultiGraph(), [], "", 0, 0
    for line in map(str.strip, file.read().decode().splitlines()):
        if not line or line.startswith("%"):
            continue
        cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
        if line.startswith("*"):
            section, row = cells[0].lower(), 0
            if section == "*vertices":
                limits.check("max_bytes", BYTES_A_NODE * int(cells[1]), "it")
                graph.add_nodes_from((n, {"label": str(n)}) for n in range(1, int(cells[1]) + 1))
                first_kind = int(cells[2]) if len(cells) > 2 else 0
        elif section == "*vertices":
            name = {"label": cells[1]} if len(cells) > 1 else {}
            graph.add_node(int(cells[0]), **_pajek_attributes(cells[5:]) | name)
        else:
            row += 1
            is_arc = not section.startswith("*edges")
            edges += [(is_arc, *edge) for edge in _pajek_edges(section, cells, row, first_kind)]

    if any(is_arc for is_arc, *_ in edges):
        graph = graph.to_directed()
    for is_arc, source, target, attributes in edges:
        graph.add_edges_from([(source, target, attributes)])
        if graph.is_directed() and not is_arc and source != target:
            graph.add_edges_from([(target, source, attributes)])
    return _named(graph)


def _pajek_edges(
    section: str, cells: list[str], row: int, first_kind: int
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """With two kinds of node, a matrix's columns come after the ``first_kind``."""
    if section in ("*arcs", "*edges"):
        weight = {"weight": float(cells[2])} if len(cells) > 2 else {}
        yield int(cells[0]), int(cells[1]), _pajek_attributes(cells[3:]) | weight
    elif section in ("*arcslist", "*edgeslist"):
        yield from ((int(cells[0]), int(target), {}) for target in cells[1:])
    elif section == "*matrix":
        entries = enumerate(map(float, cells), first_kind + 1)
        yield from ((row, column, {"weight": weight}) for column, weight in entries if weight)
    else:
        raise ValueError(f"it has a section {section}. Save the network alone, as a .net file")


def _pajek_attributes(cells: list[str]) -> dict[str, Any]:
    pairs = zip(cells[::2], cells[1::2], strict=False)
    return {name: value for name, value in pairs if name not in _PAJEK_DRAWING}


# By suffix: the format's name, and a function from an open file to a NetworkX graph.
FORMATS: dict[str, tuple[str, Callable[..., Any]]] = {
    ".graphml": ("GraphML", nx.read_graphml),
    ".gexf": ("GEXF", nx.read_gexf),
    ".gml": ("GML", _gml),
    ".json": ("a JSON graph", _json),
    ".cyjs": ("a JSON graph", _json),
    ".sif": ("SIF", _sif),
    ".adjlist": ("an adjacency list", partial(nx.read_adjlist, create_using=nx.DiGraph)),
    "edgelist": ("a NetworkX edge list", _edge_list),
    "pajek": ("Pajek", _pajek),
}
