"""Why a node got its prediction."""

import copy
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.ops.edges import check_data
from pyg_dualgcn.tools.evaluation.nodes import in_words, shown_amount, thresholds
from pyg_dualgcn.tools.labelling.facts import Fact, Facts
from pyg_dualgcn.tools.labelling.given import has_label, may_train
from pyg_dualgcn.training.network.attribution import Terms
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.transforms.features.scaling import column_names

_STEPS = {
    "Degree": "(degree)",
    "Embedding": "(place in the graph)",
    "MainDirections": "(all features together)",
    "KnownLabels": "(known labels)",
}
_NEAREST = 5
_RETRAINED = (
    "This is the model that was trained again on all labels, this one included. The report's "
    "answer for a held-out node is from the model that was scored, and may differ."
)


class Reason(NamedTuple):
    name: str
    share: float
    position: int | None  # Of the column in `x`, or of the node.


class Example(NamedTuple):
    name: str
    label: Any
    similarity: float
    position: int


class Explanation(NamedTuple):
    """What :func:`explain` returns for each node. Printed, it is what the command line shows.
    Names are those that :func:`read_graph` read, or else numbers as text.

    A share is positive if it speaks for the prediction. The sizes of all columns' shares add up to
    1, and so do those of all nodes'.

    Attributes:
        node: Its index.
        name: Its id.
        target: The class, label or amount that is explained.
        value: Its calibrated probability, or the predicted amount.
        features: The ``(name, share, position)`` of the columns or words that counted most, in the
            node and its neighbours together. Inputs other than ``x`` have names in brackets and no
            position, and a vector counts as one. In a typed graph, all summaries of a column count
            as one, and are named after the main one.
        own_share: The share of the node's own features.
        neighbors: The ``(name, share, position)`` of the other nodes that counted most, at any
            distance.
        nearest: The ``(name, label, similarity, position)`` of the labelled nodes that are nearest
            in the last hidden layer, by cosine.
        verdict: The prediction in words, with any threshold that decided it.
        facts: In a typed graph, each feature's value beside the usual one, where it has units.
        rows: In a typed graph, the ``(name, text)`` of the latest rows behind those, by heading.
    """

    node: int
    name: str
    target: str
    value: float
    features: list[Reason]
    own_share: float
    neighbors: list[Reason]
    nearest: list[Example]
    verdict: str
    facts: list[str]
    rows: dict[str, list[tuple[str, str]]]

    @property
    def nodes(self) -> list[Reason]:
        """The node and its neighbours, if any counted.

        :meta private:
        """
        return [Reason("itself", self.own_share, None), *self.neighbors] if self.neighbors else []

    def __str__(self) -> str:
        form = "{0.share:+4.0%} {0.name}{1}" if any(self.facts) else "{0.name} {0.share:+.0%}"
        pairs = zip(self.features, self.facts, strict=True)
        lists = {
            "Features": [form.format(each, fact and f": {fact}") for each, fact in pairs],
            **{h: [": ".join(filter(None, row)) for row in rows] for h, rows in self.rows.items()},
            "Nodes": [f"{each.name} {each.share:+.0%}" for each in self.nodes],
            "Nearest labelled": [f"{each.name} ({in_words(each.label)})" for each in self.nearest],
        }
        lines = [f"{self.name}: {self.verdict}"]
        for heading, items in lists.items():
            is_long = heading in self.rows or (heading == "Features" and any(self.facts))
            text = "".join(f"\n    {each}" for each in items) if is_long else " " + ", ".join(items)
            lines += [f"  {heading}:{text}"] if items else []
        return "\n".join(lines)


def explain(
    model: Any,
    data: Data | HeteroData,
    nodes: int | str | Sequence[int | str] | Tensor,
    *,
    top: int = 10,
    target: int | str | None = None,
    split: int | None = None,
) -> list[Explanation]:
    """The columns or words and the neighbours that decided each node's prediction.

    The shares are terms of the class's log-odds, or of the amount: each scaled input times its
    gradient. For a blend they are the weighted sums of its members'. In a typed graph they are
    counted from the usual target, which is the median of those of the same time.

    Args:
        model: A model, or the result of :func:`fit`.
        data: The graph.
        nodes: Indices, a mask, or ids as text.
        top: The number of features and of neighbours to list.
        target: The class, label or amount to explain, by position or name. By default, the
            predicted class, the likeliest label or the first amount.
        split: The column of masks with several whose training and validation labels may be shown
            as the nearest. By default, only those that are such in every column.

    Returns:
        An explanation for each node, in a list even of one.
    """
    pipeline, top = Pipeline.of(model), check_int("top", top)
    if not isinstance(data, HeteroData):
        check_data(data)
    given, (data, members), task = data, pipeline.prepare(data), pipeline.readout.task
    typed = None
    if isinstance(given, HeteroData) and pipeline.summarizer and pipeline.summarizer.plan.paths:
        typed = Facts(pipeline.summarizer, given)
    ids = data.get("node_ids") or list(map(str, range(data.num_nodes)))
    positions = _positions(nodes, ids)
    answers = pipeline.readout.answers(pipeline.outputs(data, members).cpu())
    estimates = answers.predictions if answers.probabilities is None else answers.probabilities
    estimates = estimates.reshape(data.num_nodes, -1)
    names = pipeline.metadata.get("class_names") or list(map(str, range(estimates.size(1))))
    rules, is_known = thresholds(pipeline.readout, names), has_label(data)
    labelled = may_train(data, split).nonzero()[:, 0]
    columns = _columns(data) if pipeline.trained_on.has_features else None
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Just given.
        vectors = pipeline.embeddings(data)
    vectors = F.normalize(vectors - vectors.mean(0))

    @cache
    def attributions(peers: tuple[int, ...]) -> list[Any]:
        """With ``peers``, every node has their usual columns."""
        graph = copy.copy(data)
        if peers:
            graph.x = data.x[list(peers)].median(0).values.repeat(data.num_nodes, 1)
        return [(each.attribution(graph), weight / heat) for each, weight, heat in members]

    def explanation(node: int) -> Explanation:
        default = task.main_output(estimates[node], answers.predictions[node])
        output = _output(target, names, default)
        direction = task.output_gradient(estimates[node], output)
        terms = [terms_of(node, weight * direction) for terms_of, weight in attributions(())]
        by_node = _shares(sum((each.by_node for each in terms[1:]), terms[0].by_node))
        own, by_node[node] = float(by_node[node]), 0
        neighbors = [Reason(ids[at], float(by_node[at]), at) for at in _largest(by_node, top)]
        nearest = [
            Example(ids[at], task.named(data.y[at], names), similarity, at)
            for at, similarity in _nearest(vectors, node, labelled[labelled != node])
        ]
        name, value = names[output], float(estimates[node, output])
        shown = "{:.1%}".format if task.has_probabilities else shown_amount
        said = f"{name} with probability {shown(value)}" if task.has_probabilities else shown(value)
        notes = [rules[output][1]] if rules else []
        notes += [_RETRAINED] if pipeline.metadata.get("trained_again") and is_known[node] else []
        if typed is None:
            said = said if task.has_probabilities else f"{name} is {said}"
            (features, facts, _), rows = _ranked(_facts(terms, columns), top), {}
        else:
            peers, label = typed.peers(node), None if task.has_probabilities else name
            usual = shown(float(estimates[list(peers), output].median()))
            said = f"{typed.subject(node, label)} is {said}, where {usual} is usual"
            bases = [terms_of(node, weight * direction) for terms_of, weight in attributions(peers)]
            by_column = sum(a.by_column - b.by_column for a, b in zip(terms, bases, strict=True))
            found = typed.of(node, torch.as_tensor(by_column).numpy()) + _facts(terms, [])
            features, facts, paths = _ranked(found, top)
            about = typed.rows.text(typed.plan.target, node)
            rows = {"About": [("", about)]} if about else {}
            rows |= typed.rows.latest(node, paths, typed.summaries.graph)
        verdict = " ".join([f"{said}.", *notes])
        return Explanation(
            node, ids[node], name, value, features, own, neighbors, nearest, verdict, facts, rows
        )

    return list(map(explanation, positions))


def _positions(nodes: Any, ids: list[str]) -> list[int]:
    if isinstance(nodes, Tensor) and nodes.dtype == torch.bool and nodes.shape == (len(ids),):
        nodes = nodes.nonzero()[:, 0]
    nodes = nodes.tolist() if hasattr(nodes, "tolist") else nodes
    # In a table with no key, "18" stands for every row such as "18@2024-01-31".
    by_id = defaultdict[str, list[int]](list)
    for position, text in enumerate(ids):
        by_id[re.sub(r"(@[^@]*|#[\da-f-]+)$", "", text)].append(position)
    by_id.update({text: [position] for position, text in enumerate(ids)})
    positions = []
    for node in [nodes] if isinstance(nodes, str | Integral) else nodes:
        if isinstance(node, str) and node not in by_id:
            raise ValueError(
                f"The graph has no node with the id {node!r}. Its ids are like {ids[0]!r}"
            )
        if not isinstance(node, str) and check_int("nodes", node, 0) >= len(ids):
            raise ValueError(f"'nodes' must be below {len(ids):,}, or ids as text (got {node})")
        positions += by_id[node] if isinstance(node, str) else [int(node)]
    return positions


def _output(target: int | str | None, names: list[str], default: int) -> int:
    if target is None:
        return default
    if target not in (*names, *range(len(names))):
        raise ValueError(f"'target' must be one of {names[:20]}, or its position (got {target!r})")
    return names.index(target) if isinstance(target, str) else target


def _columns(data: Data) -> list[str] | None:
    """The names of the features, or None if they only tell the nodes apart."""
    if data.x is None:
        return None
    return column_names(data) or list(map(str, range(data.x.size(1))))


def _facts(terms: list[Terms], columns: list[str] | None) -> list[Fact]:
    """Of the model's other inputs, and of these columns."""
    totals, firsts = defaultdict[str, float](float), dict[str, int]()
    for each in terms:
        for step, value in each.by_step.items():
            totals[_STEPS.get(step, f"({step})")] += value
        if columns is None:
            totals[_STEPS["Embedding"]] += float(each.by_column.sum())
            continue
        used = each.by_column[: len(columns)].nonzero()[:, 0]
        for position, value in zip(used.tolist(), each.by_column[used].tolist(), strict=True):
            name = re.sub(r"\[\d+\]$", "", columns[position])
            totals[name] += value
            firsts.setdefault(name, position)
    _credit_words(totals)
    return [Fact(name, term, firsts.get(name)) for name, term in totals.items()]


def _ranked(facts: list[Fact], top: int) -> tuple[list[Reason], list[str], list[Any]]:
    """The largest as reasons, with their texts and their paths."""
    shares = _shares(torch.tensor([each.term for each in facts]))
    kept = {at: facts[at] for at in _largest(shares, top)}
    reasons = [Reason(each.name, float(shares[at]), each.position) for at, each in kept.items()]
    return reasons, [each.text for each in kept.values()], [each.path for each in kept.values()]


def _credit_words(totals: dict[str, float]) -> None:
    """A run of letters, such as ``text: …hoi…``, hands its term to the words that hold it."""
    holders = defaultdict[str, list[str]](list)
    for name in totals:
        column, _, word = name.rpartition(": ")
        for start, size in product(range(len(word) + 1), (2, 3)) if "…" not in word else ():
            holders[f"{column}: …{f' {word} '[start : start + size]}…"].append(name)
    sizes = {name: abs(term) for name, term in totals.items()}
    for part in sorted(holders.keys() & totals.keys()):
        term, whole = totals.pop(part), sum(sizes[name] for name in holders[part])
        for name in holders[part]:
            totals[name] += term * sizes[name] / (whole or 1)


def _shares(terms: Tensor) -> Tensor:
    return terms / terms.abs().sum().clamp(min=1e-30)


def _largest(shares: Tensor, count: int) -> list[int]:
    sizes, positions = shares.abs().topk(min(count, len(shares)))
    return positions[sizes > 0].tolist()


def _nearest(vectors: Tensor, node: int, others: Tensor) -> Iterable[tuple[int, float]]:
    similarities, found = (vectors[others] @ vectors[node]).topk(min(_NEAREST, len(others)))
    return zip(others[found].tolist(), similarities.tolist(), strict=True)
