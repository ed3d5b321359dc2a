"""Suggestions, the audit and explanations as tables with ids and names."""

from collections.abc import Sequence
from typing import Any

from pyg_dualgcn.tools.evaluation.nodes import Nodes
from pyg_dualgcn.tools.labelling.audit import Audit
from pyg_dualgcn.tools.labelling.explain import Explanation, Reason
from pyg_dualgcn.training.prediction.table import Columns, label_texts


def suggestion_columns(nodes: Nodes, rows: list[int]) -> Columns:
    blanks: Columns = {name: [""] * len(rows) for name in nodes.label_columns}
    return nodes.keys(rows) | blanks | _about(nodes, rows)


def audit_columns(nodes: Nodes, audit: Audit) -> Columns:
    rows, suggested = audit.nodes.tolist(), nodes.task.targets(audit.suggested, len(audit.nodes))
    if nodes.task.has_probabilities:
        texts = label_texts(nodes.names, suggested)
    else:
        texts = [_joined(row) for row in suggested.tolist()]
    found: Columns = {"suggested": texts, "doubt": [round(s, 6) for s in audit.scores.tolist()]}
    return nodes.keys(rows) | nodes.cells(nodes.y[rows]) | found | _about(nodes, rows)


def explanation_columns(nodes: Nodes, explanations: Sequence[Explanation]) -> Columns:
    """A row for each reason, and for each of the nearest labelled nodes."""
    rows: list[tuple[Any, ...]] = []
    for each in explanations:
        about = [Reason("itself", each.own_share, None), *each.neighbors]
        for kind, reasons in {"features": each.features, "nodes": about}.items():
            rows += [(each.node, each.target, kind, name, share, "") for name, share, _ in reasons]
        rows += [
            (each.node, each.target, "nearest", name, similarity, _joined(label))
            for name, label, similarity, _ in each.nearest
        ]
    headings = enumerate(("target", "kind", "name", "value", "label"), 1)
    columns: Columns = {name: [row[at] for row in rows] for at, name in headings}
    return nodes.keys([row[0] for row in rows]) | columns


def _about(nodes: Nodes, rows: list[int]) -> Columns:
    texts = nodes.texts(rows)
    return {"about": texts} if any(texts) else {}


def _joined(label: Any) -> str:
    if isinstance(label, list):
        return "; ".join(filter(None, map(_joined, label)))
    if isinstance(label, float):
        return f"{label:.12g}" if label == label else ""
    return str(label)
