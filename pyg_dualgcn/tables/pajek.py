"""Pajek files. NetworkX's parser takes comments and the headings of later sections for edges."""

import re
from collections.abc import Iterator
from typing import Any

import networkx as nx

from pyg_dualgcn.tables.limits import BYTES_A_NODE, Limits

_DRAWING = {"ic", "bc", "bw", "x_fact", "y_fact", "c", "w", "p"}


def parse_pajek(text: str, limits: Limits) -> Any:
    """The nodes are numbered from 1, with their names as ``label``."""
    graph, edges, section, row, first_kind = nx.MultiGraph(), [], "", 0, 0
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith("%"):
            continue
        cells = _split(line)
        if line.startswith("*"):
            section, row = cells[0].lower(), 0
            if section == "*vertices":
                limits.check("max_bytes", BYTES_A_NODE * int(cells[1]), "it")
                graph.add_nodes_from((n, {"label": str(n)}) for n in range(1, int(cells[1]) + 1))
                first_kind = int(cells[2]) if len(cells) > 2 else 0
        elif section == "*vertices":
            name = {"label": cells[1]} if len(cells) > 1 else {}
            graph.add_node(int(cells[0]), **_attributes(cells[5:]) | name)
        else:
            row += 1
            is_arc = not section.startswith("*edges")
            edges += [(is_arc, *edge) for edge in _edges(section, cells, row, first_kind)]

    if any(is_arc for is_arc, *_ in edges):
        graph = graph.to_directed()
    for is_arc, source, target, attributes in edges:
        graph.add_edges_from([(source, target, attributes)])
        if graph.is_directed() and not is_arc and source != target:
            graph.add_edges_from([(target, source, attributes)])
    return graph


def _edges(
    section: str, cells: list[str], row: int, first_kind: int
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """With two kinds of node, a matrix's columns come after the ``first_kind``."""
    if section in ("*arcs", "*edges"):
        weight = {"weight": float(cells[2])} if len(cells) > 2 else {}
        yield int(cells[0]), int(cells[1]), _attributes(cells[3:]) | weight
    elif section in ("*arcslist", "*edgeslist"):
        yield from ((int(cells[0]), int(target), {}) for target in cells[1:])
    elif section == "*matrix":
        entries = enumerate(map(float, cells), first_kind + 1)
        yield from ((row, column, {"weight": weight}) for column, weight in entries if weight)
    else:
        raise ValueError(f"it has a section {section}. Save the network alone, as a .net file")


def _attributes(cells: list[str]) -> dict[str, Any]:
    pairs = zip(cells[::2], cells[1::2], strict=False)
    return {name: value for name, value in pairs if name not in _DRAWING}


def _split(line: str) -> list[str]:
    return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
