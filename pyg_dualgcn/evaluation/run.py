"""What ``label_nodes`` returns."""

import os
import statistics
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pyg_dualgcn.evaluation import scoreboard
from pyg_dualgcn.evaluation.reviews import audit_columns, explanation_columns
from pyg_dualgcn.evaluation.scoring import Evaluation
from pyg_dualgcn.extras import require
from pyg_dualgcn.files import Writers, reserved, write_together
from pyg_dualgcn.inference.predict import Answers
from pyg_dualgcn.io.model import FILE_NAME, save
from pyg_dualgcn.io.predictions import Columns, as_frame, prediction_columns, write_table
from pyg_dualgcn.labelling.audit import audit_labels
from pyg_dualgcn.labelling.explain import explain
from pyg_dualgcn.report.page import render

RUN_FILES = ("predictions.csv", FILE_NAME, "report.html", "report.png")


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
        self.verdict, self.remarks, self.warnings = (
            scoreboard.verdict(evaluation),
            remarks,
            warnings,
        )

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

    def writers(self, folder: Path) -> Writers:
        """For each file of :meth:`save`, the function that writes it to a path.

        :meta private:
        """
        require("plot")
        from pyg_dualgcn.evaluation.run_page import write_run_page
        from pyg_dualgcn.report.plot import write_picture

        evaluation, nodes = self._evaluation, self._nodes
        page = (evaluation, self.model, self._columns, self._summary(), self.warnings)
        writers: tuple[Callable[[Path], object], ...] = (
            partial(write_table, columns=self._columns),
            partial(save, self.model),
            lambda path: write_run_page(path, *page),
            lambda path: write_picture(
                path, nodes.data, self.result, evaluation.outcome, nodes.names
            ),
        )
        return {folder / name: write for name, write in zip(RUN_FILES, writers, strict=True)}

    def __repr__(self) -> str:
        tables = (scoreboard.candidate_lines, scoreboard.score_lines)
        lines = [line for table in tables for line in table(self._evaluation)]
        return "\n".join([*lines, self.verdict, *self.remarks])

    def _repr_html_(self) -> str:
        return render("summary.html", **self._summary())

    def _summary(self) -> dict[str, Any]:
        evaluation = self._evaluation
        return {
            "verdict": self.verdict,
            "caption": scoreboard.caption(evaluation),
            "scores": scoreboard.score_table(evaluation) if evaluation.scores else None,
            "remarks": self.remarks,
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
        keys = nodes.keys(range(len(splits)))
        return prediction_columns(self.model.metadata, keys, nodes.names, answers, nodes.y, splits)
