"""What ``label_nodes`` returns, and what its ``report.html`` says."""

import os
import statistics
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.extras import require
from pyg_dualgcn._backend.files import Writers, reserved, write_together
from pyg_dualgcn.tasks.metrics import Counts, Outcome
from pyg_dualgcn.tools.evaluation import scoreboard
from pyg_dualgcn.tools.evaluation.by_date import date_caption, date_lines, date_table
from pyg_dualgcn.tools.evaluation.nodes import Nodes, thresholds
from pyg_dualgcn.tools.evaluation.reviews import audit_columns, explanation_columns
from pyg_dualgcn.tools.evaluation.scoreboard import Evaluation, shown_score
from pyg_dualgcn.tools.labelling.audit import audit_labels
from pyg_dualgcn.tools.labelling.explain import explain
from pyg_dualgcn.tools.labelling.importance import path_importance
from pyg_dualgcn.tools.report.page import fitting_texts, render, write_page
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.training.prediction.readout import Answers
from pyg_dualgcn.training.prediction.table import Columns, as_frame, prediction_columns, write_table
from pyg_dualgcn.training.saving import FILE_NAME, save

RUN_FILES = ("predictions.csv", FILE_NAME, "report.html", "report.png")
_MOST_ROWS, _MOST_CLASSES, _MOST_PATHS = 20_000, 100, 15


class Run:
    """What :func:`label_nodes` returns. Printed, or in a notebook, it shows its scores.

    Its tables are pandas ``DataFrame`` objects, which need the extra ``tables``.

    Attributes:
        model: The model to use, for :func:`predict` and :func:`save`.
        result: The :class:`FitResult` that was scored, of the first seed and fold.
        verdict: One sentence on how the model compares with the baselines.
        remarks: Further sentences, on the interval, the precision and what to try.
        warnings: Those of training, which the report repeats.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        model: Any,
        answers: Answers,
        remarks: list[str],
        warnings: list[str],
    ) -> None:
        self._evaluation, self._nodes, self._answers = evaluation, evaluation.nodes, answers
        self.model, self.result = model, evaluation.result
        self.verdict = scoreboard.verdict(evaluation)
        self.remarks, self.warnings = remarks, warnings

    @cached_property
    def predictions(self) -> Any:
        """The table of ``predictions.csv``, with a row for each node, in order."""
        return as_frame(self._columns)

    @cached_property
    def scores(self) -> Any:
        """A row for the model and one for each baseline, by name.

        A metric such as ``accuracy`` has its 95% interval in ``accuracy_low`` and
        ``accuracy_high``. Of several runs these are means, and ``accuracy_std`` is added.
        """
        evaluation, titles = self._evaluation, list(self._evaluation.outcomes)
        columns: Columns = {"model": titles}
        for metric, runs in evaluation.scores.items():
            name, ends = metric.name, [evaluation.interval(metric, title) for title in titles]
            columns[name] = [evaluation.mean(metric, title) for title in titles]
            columns[f"{name}_low"], columns[f"{name}_high"] = zip(*ends, strict=True)
            if len(runs[evaluation.title]) > 1:
                columns[f"{name}_std"] = list(map(statistics.stdev, runs.values()))
        return as_frame(columns).set_index("model")

    def audit(self, **options: Any) -> Any:
        """:func:`audit_labels` as the table of ``pyg-dualgcn audit``, most doubtful first."""
        found = audit_labels(self._nodes.data, task=self._nodes.task.name, **options)
        return as_frame(audit_columns(self._nodes, found))

    def explain(self, nodes: Any, **options: Any) -> Any:
        """:func:`explain` as the table of ``pyg-dualgcn explain``, with a row for each reason."""
        found = explain(self.model, self._nodes.data, nodes, **options)
        return as_frame(explanation_columns(self._nodes, found))

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the predictions, the model and the report, all or none. Needs the extra ``plot``.

        Args:
            folder: As ``--out``. :func:`load` reads the model from it.
            overwrite: Replace those of an earlier run.
        """
        writers = self.writers(Path(folder))
        with reserved(list(writers), overwrite, Path(folder)):
            write_together(writers)

    def writers(self, folder: Path, inputs: Iterable[Path] = ()) -> Writers:
        """For each file of :meth:`save`, the function that writes it to a path. The page leaves
        out the folders of the ``inputs``.

        :meta private:
        """
        require("plot")
        table, model, page, picture = (folder / name for name in RUN_FILES)
        return {
            table: partial(write_table, columns=self._columns),
            model: partial(save, self.model),
            page: partial(self._write_page, inputs=inputs),
            picture: self._write_picture,
        }

    def _write_picture(self, path: Path) -> None:
        from pyg_dualgcn.tools.report.plot import write_picture

        nodes = self._nodes
        write_picture(path, nodes.data, self.result, self._evaluation.outcome, nodes.names)

    def _write_page(self, path: Path, inputs: Iterable[Path]) -> None:
        from pyg_dualgcn.tools.report.plot import results_as_address

        nodes, outcome = self._nodes, self._evaluation.outcome
        read = getattr(nodes.data, "summary", None)
        if not isinstance(read, str):
            read = f"{nodes.data.num_nodes:,} nodes and {nodes.data.num_edges:,} edges"
        is_typed, is_tested = isinstance(nodes.data, HeteroData), len(outcome.truth) > 0
        parts = read.splitlines()
        if is_typed and (paths := self.model.summarizer.left_out):
            parts.append(
                f"Paths that did not help, or found no room: {'; '.join(paths[:_MOST_PATHS])}"
            )
        files = map(Path, [*inputs, *getattr(nodes.data, "sources", ())])
        folders = [Path.home(), *(each.parent for each in files if each.is_absolute())]
        rows, extent = _rows(self._columns)
        names = nodes.label_columns
        targets = " and ".join(map(repr, names)) if len(names) < 3 else f"{len(names)} columns"
        write_page(
            path,
            "run",
            f"Predictions of {targets}" if nodes.columns else "Node predictions",
            nodes.sources,
            **self._summary(),
            read=[_without(folders, each) for each in parts],
            tables=_tables(nodes.columns),
            schema=_schema(nodes) if is_typed else None,
            importance=_importance(self.model, nodes.data) if is_typed else None,
            warnings=[_without(folders, each) for each in self.warnings],
            candidates=scoreboard.candidate_table(self._evaluation),
            by_output=_by_output(nodes, outcome) if is_tested else None,
            picture=results_as_address(nodes.task, outcome, nodes.names) if is_tested else None,
            extent=extent,
            threshold=self._threshold(),
            data=_predictions(nodes, self._columns, rows),
        )

    def _threshold(self) -> str:
        """Of two classes, that is named which may be said though it is the less likely."""
        nodes, sentences = self._nodes, []
        for model in (self.model, self.result):
            rules = thresholds(Pipeline.of(model).readout, nodes.names)
            rules = sorted(rules)[:1] if nodes.task.is_single_label else rules[:_MOST_PATHS]
            sentences.append(" ".join(sentence for _, sentence in rules))
        final, scored = sentences
        if self._evaluation.folds:
            return final and f"{final} In held-out rows, each fold has a threshold of its own."
        if scored not in ("", final):
            return f"{final} Held-out rows are from the fit that was scored. {scored}"
        return final

    def __repr__(self) -> str:
        tables = (scoreboard.candidate_lines, scoreboard.score_lines)
        lines = [line for table in tables for line in table(self._evaluation)]
        return "\n".join([*lines, self.verdict, *self.remarks, *date_lines(self._evaluation)])

    def _repr_html_(self) -> str:
        return render("summary.html", **self._summary())

    def _summary(self) -> dict[str, Any]:
        evaluation = self._evaluation
        return {
            "verdict": self.verdict,
            "caption": scoreboard.caption(evaluation),
            "scores": scoreboard.score_table(evaluation) if evaluation.scores else None,
            "remarks": self.remarks,
            "dates": date_table(evaluation),
            "date_caption": date_caption(evaluation),
        }

    @cached_property
    def _columns(self) -> Columns:
        """A held-out row has the answer that was scored."""
        evaluation, nodes, result = self._evaluation, self._nodes, self.result
        codes = nodes.task.known(nodes.y).long()
        for code, mask in enumerate((result.train_mask, result.val_mask, evaluation.tested), 2):
            codes = codes if mask is None else codes.masked_fill(mask, code)
        splits = [("unlabelled", "unused", "train", "val", "test")[code] for code in codes.tolist()]
        answers = evaluation.answers.where(codes > 2, self._answers)
        readout = Pipeline.of(self.model).readout
        return prediction_columns(readout, nodes.keys(), nodes.names, answers, nodes.y, splits)


def _without(folders: list[Path], text: str) -> str:
    """A page goes to other people, who need not know the folders of this machine."""
    for folder in sorted((each for each in folders if each.name), reverse=True):
        text = text.replace(f"{folder}{os.sep}", "")
    return text


def _tables(columns: dict[str, Any]) -> list[list[str]]:
    """What became of each column of linked tables."""
    rows = []
    for table, layout in columns.get("tables", {}).items():
        from pyg_dualgcn.io.tables.encoders.infer import stored_encoder

        links = [each for each in columns["links"] if each["table"] == table]
        roles = {each["name"]: stored_encoder(each).outcome() for each in layout["features"]}
        roles |= dict.fromkeys(layout["key"], "the key") | {layout["time"]: "the time"}
        roles |= {"+".join(each["columns"]): f"a link to {each['to']}" for each in links}
        roles |= dict.fromkeys(layout["left_out"], "left out")
        rows += [[table, name, role] for name, role in roles.items() if name]
    return rows and [["Table", "Column", "Read as"], *rows]


def _schema(nodes: Nodes) -> tuple[list[tuple[str, str, bool]], list[tuple[int, str, int]]]:
    data, types = nodes.data, nodes.data.node_types
    tables = [(name, f"{data[name].num_nodes:,}", data[name] is nodes.store) for name in types]
    return tables, [(types.index(a), name, types.index(b)) for a, name, b in data.edge_types]


def _importance(model: Any, data: HeteroData) -> list[list[list[str]]]:
    paths, tables = Counter(path_importance(model, data)), Counter[str]()
    ends = dict(zip(model.summarizer.column_paths, model.summarizer.column_tables, strict=True))
    for name, share in paths.items():
        tables[ends[name]] += share

    def cells(heading: str, shares: Counter[str]) -> list[list[str]]:
        largest = shares.most_common(_MOST_PATHS)
        return [[heading, "Share"], *([name, f"{share:.1%}"] for name, share in largest)]

    return [cells("Table", tables), cells("Path", paths)]


def _by_output(nodes: Nodes, outcome: Outcome) -> list[list[str]]:
    if (counts := nodes.task.counts(outcome)) is not None:
        return _by_class(counts, nodes.names)
    metrics = nodes.task.metrics.values()
    rows = [["Target", *(metric.title for metric in metrics)]]
    for at, name in enumerate(nodes.names[:_MOST_CLASSES]):
        truth, estimates = outcome.truth[:, [at]], outcome.estimates[:, [at]]
        scores = [(each, each(Outcome(truth, estimates, estimates, 1))) for each in metrics]
        rows.append([name, *("–" if np.isnan(s) else shown_score(each, s) for each, s in scores)])
    return rows


def _by_class(counts: Counts, names: list[str]) -> list[list[str]]:
    """The largest classes first."""
    heading = "Class" if len(names) <= _MOST_CLASSES else f"The {_MOST_CLASSES} largest classes"
    rows = [[heading, "Nodes", "Precision", "Recall", "F1"]]
    for at in np.argsort(-counts.actual, kind="stable")[:_MOST_CLASSES]:
        hits, predicted, actual = (each[at] for each in counts)
        wholes = (predicted, actual, (predicted + actual) / 2)
        shares = (f"{hits / whole:.1%}" if whole else "–" for whole in wholes)
        rows.append([names[at], f"{actual:,}", *shares])
    return rows


def _rows(table: Columns) -> tuple[list[int], str]:
    """Those that the page has room for, and a sentence that says which they are."""
    size, confidence = len(table["id"]), table["confidence"]
    if size <= _MOST_ROWS:
        return list(range(size)), f"There are {size:,} nodes."
    rows, which = np.linspace(0, size - 1, _MOST_ROWS).round().astype(int), "evenly spaced"
    if confidence[0] is not None:
        rows, which = np.sort(np.argsort(confidence)[:_MOST_ROWS]), "the least sure"
    extent = f"{_MOST_ROWS:,} of the {size:,} nodes, {which}. predictions.csv has them all."
    return rows.tolist(), extent


def _predictions(nodes: Nodes, table: Columns, rows: list[int]) -> dict[str, Any]:
    """For run.js, which has a format for each kind of column."""
    kinds = dict.fromkeys(nodes.keys([]), "name")
    if nodes.task.has_probabilities:
        kinds |= {"prediction": "choice", "confidence": "share", "label": "choice"}
    elif len(nodes.names) > 1:
        kinds |= {f"{a} of {b}": "amount" for b in nodes.names for a in ("prediction", "label")}
    else:
        kinds |= {"prediction": "amount", "label": "amount"}
    kinds |= {"accepted": "choice", "split": "choice", "text": "prose"}
    cells = {name: [table[name][row] for row in rows] for name in kinds if name in table}
    if any(texts := nodes.texts(rows)):
        cells["text"] = fitting_texts(texts)
    shown = [[None if c == "" else c for c in row] for row in zip(*cells.values(), strict=True)]
    return {"columns": [(name, kinds[name]) for name in cells], "rows": shown}
