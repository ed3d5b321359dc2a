"""The reasons of a typed model: for each column of the user's, its summaries' terms together, and
the value that the main one has, in the column's own units."""

import warnings
from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.tools.evaluation.nodes import shown_amount
from pyg_dualgcn.tools.labelling.rows import LinkedRows
from pyg_dualgcn.transforms.paths import Summarizer
from pyg_dualgcn.transforms.paths.graph import Key, Path
from pyg_dualgcn.transforms.paths.names import OWN_TIME, Name

_FEWEST_PEERS, _MOST_PEERS = 30, 2000
_DURATIONS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_HARD = ("spread", "least", "largest", "oldest")  # Stated only if they count for far more.
# By statistic: the words, and the unit if it is not that of what it is taken of.
_WORDS = {
    "count": ("number of {over}", "log"),
    "rows": ("number", "number"),
    "presence": ("a link to {over}", "flag"),
    "age": ("latest row of {over.step.words}", "log age"),
    "oldest": ("oldest of {over}", "log age"),
    "amount": ("total {of}", "number"),
    "total": ("{of} of {over}", None),
    "log sum": ("total {of} of {over}", "log"),
    "spread": ("spread of {of}, among {over}", None),
    "least": ("least {of}, among {over}", None),
    "largest": ("largest {of}, among {over}", None),
    "since": ("{of}", "age"),
    "between": ("time from {by} to {of}", "duration"),
    "weighted": ("", ""),
    "relative": ("", ""),
}


class Meaning(NamedTuple):
    source: tuple[Key, str]  # A table, and one of its columns or the like.
    words: str
    unit: str  # Empty if its values would mean nothing to a person.
    category: str = ""


class Fact(NamedTuple):
    name: str
    term: float
    position: int | None
    text: str = ""
    path: Path = ()


class Facts:
    def __init__(self, summarizer: Summarizer, data: HeteroData) -> None:
        self.plan, self.summaries = summarizer.plan, summarizer.prepare(data)
        self.rows, self.paths = (
            LinkedRows(data, self.plan.target),
            summarizer.paths(self.plan.paths),
        )
        columns = self.rows.columns
        self.inputs, clocks = _inputs(columns), columns.get("clocks", {}).values()
        self.in_seconds = bool(columns) and all(each["unit"] != "number" for each in clocks)
        self.usual = cache(self._usual)
        # A path gives more summaries than the model keeps. Any of them may state a fact.
        self.plainness: list[float] = []
        self.meanings, self.path_of, self.kept = list[Meaning](), list[Path](), list[int]()
        for path, scaling in zip(self.paths, summarizer.scalings, strict=True):
            names = self.summaries.of_targets(path, np.arange(0)).names
            self.kept += (torch.as_tensor(scaling.kept) + len(self.meanings)).tolist()
            self.meanings += map(self._meaning, names)
            self.plainness += [0.2 if each.statistic in _HARD else 1 for each in names]
            self.path_of += [path] * len(names)
        self.groups = defaultdict[Any, list[int]](list)
        for at, meaning in enumerate(self.meanings):
            self.groups[meaning.source].append(at)

    def peers(self, node: int) -> tuple[int, ...]:
        """The targets of the node's own time or, if those are few, of any."""
        graph = self.summaries.graph
        time, nodes = graph.time(self.plan.target), np.arange(graph.size(self.plan.target))
        if time is not None and (time == time[node]).sum() >= _FEWEST_PEERS:
            nodes = nodes[time == time[node]]
        return tuple(nodes[:: len(nodes) // _MOST_PEERS + 1].tolist())

    def _usual(self, peers: tuple[int, ...]) -> Array:
        """The median. For categories it is their share, by which the commonest is found."""
        values, is_category = self._values(peers), [m.unit == "category" for m in self.meanings]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All missing.
            return np.where(is_category, np.nanmean(values, 0), np.nanmedian(values, 0))

    def _values(self, nodes: tuple[int, ...]) -> Array:
        return np.hstack([self.summaries.of_targets(p, np.array(nodes)).values for p in self.paths])

    def of(self, node: int, by_column: Array) -> list[Fact]:
        (own,), usual, facts = self._values((node,)), self.usual(self.peers(node)), []
        terms, positions = np.zeros(len(own)), np.full(len(own), -1)
        terms[self.kept], positions[self.kept] = by_column[: len(self.kept)], range(len(self.kept))
        for (key, column), group in self.groups.items():
            total = terms[group].sum()
            main = max(group, key=lambda at: (positions[at] >= 0, terms[at] * total))
            name, text = f"{column} of {key}" if column else f"which {key}", ""
            # The value to state differs from the usual one, and speaks most for what all say.
            ranks = {
                at: (own[at] != usual[at], terms[at] * total * self.plainness[at], -abs(at - main))
                for at in group
                if total and self.meanings[at].unit
            }
            if ranks:
                shown = max(ranks, key=ranks.__getitem__)
                name, text = self.meanings[shown].words, self._stated(shown, own, usual)
            facts.append(Fact(name, total, int(positions[main]), text, self.path_of[main]))
        return [*facts, Fact("(place in the graph)", by_column[len(self.kept) :].sum(), None)]

    def subject(self, node: int, amount: str | None = None) -> str:
        """Such as "churned of customers 261 as of 2024-06-01"."""
        target, columns = self.plan.target, self.rows.columns
        label = amount or columns.get("label")
        text = f"{label if isinstance(label, str) else 'The label'} of {self.rows.subject(node)}"
        if not (time := columns and columns["tables"][target]["time"]):
            return text
        when = "as of"
        if "forecast" in columns.get("given", ()):
            length, months = columns["span"]
            when = f"in the {f'{months} months' if months else self.shown(length, 'duration')} from"
        return f"{text} {when} {self.rows.data[target].key_columns[time][node]}"

    def _stated(self, at: int, own: Array, usual: Array) -> str:
        meaning = self.meanings[at]
        if meaning.unit != "category":
            first, second = (self.shown(float(each[at]), meaning.unit) for each in (own, usual))
        else:
            flags = [i for i in self.groups[meaning.source] if self.meanings[i][:3] == meaning[:3]]
            first = ", ".join(self.meanings[i].category for i in flags if own[i] == 1) or "none"
            second = self.meanings[max(flags, key=usual.__getitem__)].category
        return f"{first}, as usual" if first == second else f"{first}, where {second} is usual"

    def shown(self, value: float, unit: str) -> str:
        if not np.isfinite(value):
            return "none"
        if unit in ("log", "log age"):
            value = np.sign(value) * np.expm1(abs(value))
            value *= self.plan.time_unit if unit == "log age" else 1
        if unit in ("flag", "share"):
            return f"{value:.0%}" if unit == "share" else "yes" if value > 0.5 else "no"
        value += self.plan.origin if unit == "date" else 0
        if unit == "day" or (unit == "date" and self.in_seconds):
            return str(np.datetime64(int(value // (1 if unit == "day" else 86_400)), "D"))
        text = shown_amount(value)
        if unit in ("age", "log age", "duration") and self.in_seconds:
            word = next((w for w, size in _DURATIONS.items() if abs(value) >= 2 * size), "seconds")
            text = f"{value / _DURATIONS[word]:,.0f} {word if value else 'days'}"
        if unit in ("age", "log age"):
            return f"{text} ago" if value >= 0 else f"in {text.removeprefix('-')}"
        return text

    def _meaning(self, name: Name) -> Meaning:
        statistic, of, over, by = name
        if statistic == "column":
            return self.inputs.get((over, of), Meaning((over, of), of, "number"))
        if statistic == "date":
            return Meaning(
                (over, "time" if of == OWN_TIME else of), "time" if of == OWN_TIME else of, "date"
            )
        if statistic in ("mark", "taste"):
            return Meaning((over, ""), over, "category" * (statistic == "mark"), str(of))
        if statistic == "component":
            wide = {m.source[1] for m in self.inputs.values() if m.source[0] == over and not m.unit}
            return Meaning((over, " and ".join(sorted(wide)) or "contents"), "", "")

        inner, other = (each and self._meaning(each) for each in (of, by))
        if inner is None:  # It is of the rows themselves.
            column = "time" if statistic in ("age", "oldest") else "number"
            inner = Meaning((over and over.step.end, column), "", "")
        if inner.source[0] is None and over:  # A count, which only its total says is of what.
            inner = inner._replace(source=(over.step.end, "number"))
        if other and inner.source[1] in ("number", "time"):
            inner = inner._replace(source=other.source)
        if statistic in ("value", "mean"):
            return self._averaged(inner, of, over)
        if inner.unit == "category":
            inner = inner._replace(words=f"{inner.words}={inner.category}")
        form, unit = _WORDS[statistic]
        if statistic == "log sum" and of.statistic == "total":
            form = _WORDS["total"][0]
        words = form.format(of=inner.words, over=over, by=other and other.words)
        is_summed = statistic in ("amount", "log sum", "spread")
        if of and (not inner.unit or (is_summed and inner.unit in ("duration", "day"))):
            unit = ""
        return Meaning(inner.source, words, inner.unit if unit is None else unit)

    def _averaged(self, inner: Meaning, of: Name, over: Any) -> Meaning:
        step, (source, words, unit, category) = over.step, inner
        if not step.to_many:
            is_implied = step.end == self.rows.entity or words == step.end
            return inner if is_implied else inner._replace(words=f"{words} of {over}")
        rows = f"the latest {step.words}" if over.size == 1 else over
        if unit in ("category", "flag"):
            return Meaning(
                source, f"share of {rows} with {words}{category and '='}{category}", "share"
            )
        form = "{}, averaged over {}" if of.statistic not in ("column", "date") else "mean {} of {}"
        return Meaning(source, form.format(words, rows), "" if unit.startswith("log") else unit)


def _inputs(columns: dict[str, Any]) -> dict[tuple[Key, str], Meaning]:
    """What each feature that ``read_tables`` made stands for."""
    inputs: dict[tuple[Key, str], Meaning] = {}
    for table, layout in columns.get("tables", {}).items():
        from pyg_dualgcn.io.tables.encoders.infer import stored_encoder

        for each in layout["features"]:
            encoder, categories = stored_encoder(each), each.get("categories") or each.get("tags")
            for at, name in enumerate(encoder.output_names()):
                meaning = Meaning((table, encoder.name), encoder.name, "")
                if categories:
                    meaning = meaning._replace(unit="category", category=categories[at])
                elif encoder.kind in ("number", "date") and not each.get("offsets"):
                    is_day = encoder.kind == "date" and [*each["fill"]][at] == "day"
                    meaning = meaning._replace(words=name, unit="day" if is_day else "number")
                inputs[table, name] = meaning
    return inputs
