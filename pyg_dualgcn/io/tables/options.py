"""The options of ``read_graph``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pyg_dualgcn._backend.arguments import check_choice, check_int
from pyg_dualgcn.io.tables.limits import Limits
from pyg_dualgcn.tasks.registry import TASKS

Name: TypeAlias = str | int  # Of a column, or its position.
PerTable: TypeAlias = str | Mapping[str, str] | None

ROLES = ("edges", "nodes", "features", "labels")
COLUMN_TYPES = ("number", "category", "text", "tags", "date", "vector")


@dataclass(frozen=True, kw_only=True)
class Options:
    id_column: Name | None
    label_column: Name | Sequence[Name] | None
    task: str | None
    unlabelled: str | Sequence[str] | None
    split_column: Name | Sequence[Name] | None
    column_types: str | Mapping[Name, str] | None
    ignore_columns: Name | Sequence[Name]
    source_column: Name | None
    target_column: Name | None
    weight_column: Name | None
    graph_column: Name | None
    directed: bool | None
    bipartite: bool | None
    knn: int | None
    like: dict[str, Any] | None  # A model's metadata, or the same of a graph.
    edge_header: bool | None
    node_header: bool | None
    separator: str | None
    decimal: str | None
    day_first: bool | None
    comments: str | None
    encoding: PerTable
    sheet: PerTable
    limits: Limits
    edge_columns: Name | Sequence[Name] | None = None
    text_model: str | None = None
    quoted: bool = True

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (".", ",", None))
        check_choice("task", self.task, (*TASKS, None))
        check_choice("quoted", self.quoted, (True, False))
        for name in ("bipartite", "day_first"):
            check_choice(name, getattr(self, name), (True, False, None))
        if self.knn is not None:
            check_int("knn", self.knn)
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"'separator' must be one character (got {self.separator!r})")
        if isinstance(self.column_types, Mapping):
            for column, kind in self.column_types.items():
                check_choice(f"column_types[{column!r}]", kind, COLUMN_TYPES)
        elif self.column_types not in ("auto", None):
            raise ValueError(
                f"'column_types' must be 'auto', or a dict from columns to types (got "
                f"{self.column_types!r})"
            )
        for name in ("encoding", "sheet"):
            for role in getattr(self, name) if isinstance(getattr(self, name), Mapping) else ():
                check_choice(f"a table in {name}", role, ROLES)

    def known(self, key: str) -> Any:
        """What the model ``like`` was trained with."""
        return None if self.like is None else self.like["columns"].get(key)

    def chosen(self, name: str) -> Any:
        """The option, or else the model's."""
        return self.known(name) if getattr(self, name) is None else getattr(self, name)

    def for_table(self, name: str, role: str) -> str | None:
        value: PerTable = getattr(self, name)
        return value.get(role) if isinstance(value, Mapping) else value


def as_list(given: Any) -> list[Any]:
    """Of one value, several or none."""
    if given is None or given is False:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]
