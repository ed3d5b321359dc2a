"""What each summary is of. Its name follows from that, and so does its explanation."""

from typing import Any, NamedTuple

from pyg_dualgcn.transforms.paths.graph import Step

OWN_TIME = "own time"
_FORMS = {
    # Of a store, which is then `over`.
    "column": "{of}",
    "date": "{of}",
    "component": "component {of}",
    "taste": "PPMI component {of}",
    "mark": "id={of}",
    # Of the rows in a window.
    "count": "log count of {over}",
    "rows": "count",
    "presence": "presence of {over}",
    "age": "log age of {over}",
    "oldest": "log age of the oldest of {over}",
    # Of another summary.
    "value": "{of} of {over}",  # A mean too, where the step is not the detailed one.
    "mean": "mean {of} of {over}",
    "amount": "total {of}",
    "total": "{of} of {over}",
    "log sum": "log sum of {of} of {over}",
    "spread": "spread of {of} of {over}",
    "least": "least {of} of {over}",
    "largest": "largest {of} of {over}",
    "weighted": "{of} of {over}, weighted by {by}",
    "relative": "{of} relative to {over}",
    "since": "time since {of}",
    "between": "time from {by} to {of}",
}


class Name(NamedTuple):
    statistic: str
    of: Any = None
    over: Any = None
    by: Any = None

    def __str__(self) -> str:
        return _FORMS[self.statistic].format(of=self.of, over=self.over, by=self.by)


class Window(NamedTuple):
    """The rows that a step leads to: all, the latest few, or those of the latest time."""

    step: Step
    size: int | None = None
    length: str = ""

    def __str__(self) -> str:
        if self.size is not None:
            return f"the last {'of' if self.size == 1 else self.size} {self.step.words}"
        return f"{self.step.words} in the last {self.length}" if self.length else self.step.words
