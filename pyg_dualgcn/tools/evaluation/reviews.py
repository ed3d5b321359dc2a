"""Suggestions, the audit and explanations as tables with ids and names."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from pyg_dualgcn.tools.evaluation.nodes import Nodes, in_words
from pyg_dualgcn.tools.labelling.audit import Audit
from pyg_dualgcn.tools.labelling.explain import Explanation
from pyg_dualgcn.training.prediction.table import Columns, label_texts


def suggestion_columns(nodes: Nodes, rows: list[int]) -> Columns:
    blanks: Columns = {name: [""] * len(rows) for name in nodes.label_columns}
    return nodes.keys(rows) | blanks | _about(nodes, rows)


def audit_columns(nodes: Nodes, audit: Audit) -> Columns:
    rows, suggested = audit.nodes.tolist(), nodes.task.targets(audit.suggested, len(audit.nodes))
    if nodes.task.has_probabilities:
        texts = label_texts(nodes.names, suggested)
    else:
        texts = [in_words(row) for row in suggested.tolist()]
    found: Columns = {"suggested": texts, "doubt": [round(s, 6) for s in audit.scores.tolist()]}
    return nodes.keys(rows) | nodes.cells(nodes.y[rows]) | found | _about(nodes, rows)


def explanation_columns(nodes: Nodes, explanations: Sequence[Explanation]) -> Columns:
    """A row for each reason, for each of the nearest labelled nodes, and for each linked row."""
    rows: list[tuple[Any, ...]] = []
    for each in explanations:
        facts = zip(each.features, each.facts, strict=True)
        own: list[Any] = [("features", r.name, r.share, "", fact) for r, fact in facts]
        reasons = [("itself", each.own_share, None), *each.neighbors]
        own += [("nodes", name, share, "", "") for name, share, _ in reasons]
        own += [("nearest", e.name, e.similarity, in_words(e.label), "") for e in each.nearest]
        own += [("rows", name, None, "", text) for name, text in chain(*each.rows.values())]
        rows += [(each.node, each.target, *row, each.verdict) for row in own]
    headings = enumerate(("target", "kind", "name", "value", "label", "about", "verdict"), 1)
    columns: Columns = {name: [row[at] for row in rows] for at, name in headings}
    return nodes.keys([row[0] for row in rows]) | columns


def _about(nodes: Nodes, rows: list[int]) -> Columns:
    texts = nodes.texts(rows)
    return {"about": texts} if any(texts) else {}
