"""The nodes that get labels, by the ids and names that a person knows."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.metrics import Outcome
from pyg_dualgcn.tools.labelling.given import has_label
from pyg_dualgcn.tools.labelling.rows import LinkedRows
from pyg_dualgcn.training.prediction.readout import Answers, Readout
from pyg_dualgcn.training.prediction.table import Columns, amounts, label_texts
from pyg_dualgcn.transforms.paths.target import resolve_target, target_store


class Nodes:
    """What ``data`` does not name is called by its number."""

    def __init__(self, data: Any, task: Task, num_classes: int | None = None) -> None:
        self.data, self.task, self.store = data, task, target_store(data)
        columns = getattr(data, "columns", None)  # Of the tables that it was read from, if any.
        self.columns: dict[str, Any] = columns if isinstance(columns, dict) else {}
        self.has_time = isinstance(data, HeteroData) and "time" in self.store
        self.rows = LinkedRows(data, resolve_target(data)) if isinstance(data, HeteroData) else None
        size = self.store.num_nodes
        self.ids = _texts(self.store.get("node_ids", range(size)))
        if len(self.ids) != size:
            raise ValueError(f"'node_ids' has {len(self.ids):,} ids for {size:,} nodes")

        y = self.store.y
        self.y = task.targets(y.detach().cpu() if isinstance(y, Tensor) else y, size)
        known = task.known(self.y)
        # A benchmark has no gap in `y`, and outside its masks may have placeholders.
        self.is_benchmark = not self.columns and bool(known.all()) and "train_mask" in self.store
        self.is_labelled = has_label(data) if self.is_benchmark else known

        self.names = _texts(self.store.get("class_names", ()))
        if not self.columns:
            width = int(self.y.max()) + 1 if task.is_single_label else self.y.size(1)
            if task.is_single_label:  # Ids must not be taken for so many classes.
                task.check_values(self.y, num_classes or max(size, 1000))
            self.names += map(str, range(len(self.names), max(width, num_classes or 0)))

    @property
    def sources(self) -> list[str]:
        names = getattr(self.data, "sources", ())
        return [name if "://" in name else PurePath(name).name for name in names]

    @property
    def label_columns(self) -> list[str]:
        label = self.columns.get("label") or "label"
        if not self.columns and not self.task.is_single_label:
            return self.names
        return label if isinstance(label, list) else [label]

    @cached_property
    def label_form(self) -> str:
        """How a label is written: "class", "tags" in one column, "flags" in a column each, or
        "amounts". The pages have a form for each."""
        if not self.task.has_probabilities:
            return "amounts"
        if self.task.is_single_label:
            return "class"
        return "flags" if self.label_columns == self.names else "tags"

    def keys(self, rows: Sequence[int] | None = None) -> Columns:
        """The id and, of linked tables, the row's own keys and time. By default, of all rows."""
        columns = {"id": self.ids} | self.store.get("key_columns", {})
        rows = range(len(self.ids)) if rows is None else rows
        return {name: [cells[row] for row in rows] for name, cells in columns.items()}

    def outcome(self, answers: Answers, positive: int) -> Outcome:
        predictions = answers.predictions.reshape(self.y.shape)
        estimates = predictions if answers.probabilities is None else answers.probabilities
        return Outcome(self.y.numpy(), estimates.numpy(), predictions.numpy(), positive)

    def texts(self, rows: Sequence[int]) -> list[str]:
        if self.rows is not None:
            return [self.rows.text(self.rows.target, row) for row in rows]
        texts = self.store.get("node_texts")
        return ["" if texts is None else texts[row] for row in rows]

    def cells(self, y: Tensor) -> Columns:
        """Known targets as the label columns of a table that ``read_graph`` reads."""
        if self.label_form in ("class", "tags"):
            return {self.label_columns[0]: [text or "[]" for text in label_texts(self.names, y)]}
        columns = ([int(v) if v in (0, 1) else v for v in amounts(each)] for each in y.t())
        return dict(zip(self.label_columns, columns, strict=True))

    def shown(self, y: Tensor) -> list[str]:
        """Known targets in words."""
        if self.task.has_probabilities:
            return [text or "none" for text in label_texts(self.names, y)]
        prefixes = [f"{name} " if len(self.names) > 1 else "" for name in self.names]
        return [
            "; ".join(a + shown_amount(b) for a, b in zip(prefixes, row, strict=True) if b == b)
            for row in y.tolist()
        ]


def shown_amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def in_words(label: Any) -> str:
    """What ``Task.named`` returns."""
    if isinstance(label, list):
        return "; ".join(filter(None, map(in_words, label)))
    if isinstance(label, float):
        return f"{label:.12g}" if label == label else ""
    return str(label)


def thresholds(readout: Readout, names: list[str]) -> list[tuple[float, str]]:
    """If the model has any: for each output its calibrated threshold, and that as a sentence."""
    if readout.threshold is None:
        return []
    task, cuts = readout.task, torch.tensor([readout.threshold], dtype=torch.float64)
    cuts = torch.stack([1 - cuts, cuts], 1) if task.is_single_label else cuts
    calibrated: Any = readout.answers(task.link(cuts.expand(1, len(names)))).probabilities
    pairs = zip(calibrated[0].tolist(), names, strict=True)
    return [(cut, f"The model says {name!r} above {cut:.1%}.") for cut, name in pairs]


def _texts(values: Any) -> list[str]:
    return list(map(str, values.tolist() if hasattr(values, "tolist") else values))
