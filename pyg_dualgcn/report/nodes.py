"""A page with a card for each of a few nodes: its own text, and a drawing of its neighbourhood."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch_geometric.data import Data

from pyg_dualgcn.inputs.scaling import column_names
from pyg_dualgcn.report.page import write_page

MOST_CARDS = 200
_MOST_NEIGHBORS, _MOST_VALUES = 12, 8
_COLOURS = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #bcbd22 #17becf".split()  # noqa: SIM905
_OTHER, _UNLABELLED = "#7f7f7f", "#ffffff"


class Card(NamedTuple):
    node: int
    verdict: str
    reasons: Mapping[str, Sequence[tuple[str, float]]] = {}
    nearest: Sequence[Sequence[str]] = ()
    shares: Mapping[int, float] = {}  # Of other nodes, which are then drawn first and larger.


class _Dot(NamedTuple):
    x: int
    y: int
    radius: int
    colour: str
    title: str


def node_texts(data: Data, nodes: Sequence[int]) -> list[str]:
    """Their texts or, without those, their first features."""
    if "node_texts" in data:
        return [data.node_texts[node] for node in nodes]
    names = column_names(data)
    if names is None:
        return [""] * len(nodes)
    texts = []
    for node in nodes:
        row = data.x[node].to_dense()
        shown = row.nonzero()[:_MOST_VALUES, 0].tolist()
        is_flag = [row[at] == 1 and "=" in names[at] for at in shown]
        pairs = zip(shown, is_flag, strict=True)
        texts.append(", ".join(names[at] + ("" if flag else f"={row[at]:g}") for at, flag in pairs))
    return texts


def write_cards(
    path: Path, title: str, lead: str, data: Data, labels: Sequence[str], cards: Sequence[Card]
) -> None:
    """``labels`` has every node's given label as text."""
    if len(cards) > MOST_CARDS:
        lead, cards = (
            f"{lead} The first {MOST_CARDS} of {len(cards):,} are shown.",
            cards[:MOST_CARDS],
        )
    counts = Counter(filter(None, labels))
    common = [name for name, _ in counts.most_common(len(_COLOURS))]
    colours = dict(zip(sorted(common), _COLOURS, strict=False)) | {"": _UNLABELLED}
    legend = [(name or "unlabelled", colour) for name, colour in colours.items()]
    if len(counts) > len(common):
        legend.append(("other labels", _OTHER))
    texts = node_texts(data, [card.node for card in cards])
    shown = [
        card._asdict()
        | {
            "name": data.node_ids[card.node],
            "text": text,
            "sketch": _sketch(data, card, labels, colours),
        }
        for card, text in zip(cards, texts, strict=True)
    ]
    write_page(
        path, "nodes.html", title=title, lead=lead, legend=legend, cards=shown, most=_MOST_NEIGHBORS
    )


def _sketch(
    data: Data, card: Card, labels: Sequence[str], colours: dict[str, str]
) -> dict[str, Any]:
    source, target = data.edge_index
    around = torch.cat([source[target == card.node], target[source == card.node]]).unique().tolist()
    others = {*card.shares, *around} - {card.node}
    ring = sorted(others, key=lambda at: (-abs(card.shares.get(at, 0)), not labels[at], at))
    ring = sorted(ring[:_MOST_NEIGHBORS], key=lambda at: labels[at])

    def dot(node: int, distance: int, angle: float, radius: float) -> _Dot:
        title = f"{data.node_ids[node]}: {labels[node] or 'unlabelled'}"
        place = (round(distance * f(angle)) for f in (math.sin, math.cos))
        return _Dot(
            next(place), next(place), round(radius), colours.get(labels[node], _OTHER), title
        )

    dots = {card.node: dot(card.node, 0, 0, 11)}
    for turn, node in enumerate(ring):
        radius = 6 + 10 * math.sqrt(abs(card.shares.get(node, 0)))
        dots[node] = dot(node, 66, 2 * math.pi * turn / len(ring), radius)
    is_drawn = torch.zeros(data.num_nodes, dtype=torch.bool).index_fill(
        0, torch.tensor([*dots]), True
    )
    pairs = data.edge_index[:, is_drawn[source] & is_drawn[target]].sort(0).values.t().tolist()
    lines = [(dots[a], dots[b]) for a, b in sorted(set(map(tuple, pairs)))]
    return {"dots": list(dots.values()), "lines": lines}
