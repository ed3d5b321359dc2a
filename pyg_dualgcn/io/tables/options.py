"""The options that both readers share, and the limits on what they read."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

from pyg_dualgcn._backend.arguments import check_choice, check_int
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.tasks.registry import TASKS

Name: TypeAlias = str | int  # Of a column, or its position.
PerTable: TypeAlias = str | Mapping[str, str] | None

ROLES = ("edges", "nodes", "features", "labels")
COLUMN_TYPES = ("number", "category", "text", "tags", "date", "vector")
BYTES_A_NODE = 64  # Its id, as text.


@dataclass(frozen=True)
class Limits:
    """How large an input may be, so that a small file cannot exhaust the memory."""

    max_bytes: int = 4 * 10**9
    max_cell_length: int = 10**7
    max_columns: int = 200_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_int(name, value)

    def check(self, name: str, amount: int, source: object) -> None:
        limit = getattr(self, name)
        if amount > limit:
            excess = {
                "max_bytes": f"expands to more than {limit:,} bytes",
                "max_cell_length": f"has a cell of more than {limit:,} characters",
                "max_columns": f"has more than {limit:,} columns",
            }
            raise ValueError(f"{source} {excess[name]}. If that is meant, raise {argument(name)}")

    def check_file(self, path: Path) -> None:
        """A gzip file's own record of its size wraps at 4 GB, so it is unpacked and not kept."""
        self.check("max_bytes", path.stat().st_size, path)
        if path.suffix.lower() != ".gz":
            return
        try:
            with gzip.open(path) as file:
                while file.read(2**20):
                    self.check("max_bytes", file.tell(), path)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is not a whole gzip file ({error})") from None

    def check_archive(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            self.check("max_bytes", sum(each.file_size for each in archive.infolist()), path)


def open_unpacked(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[Any] = opener(path, mode, encoding=encoding)
    return file


@dataclass(frozen=True, kw_only=True)
class Options:
    id_column: Name | None = None
    first_id: int | None = None
    label_column: Name | Sequence[Name] | None = None
    task: str | None = None
    unlabelled: str | Sequence[str] | None = None
    split_column: Name | Sequence[Name] | None = None
    column_types: str | Mapping[Name, str] | None = "auto"
    ignore_columns: Name | Sequence[Name] = ()
    source_column: Name | None = None
    target_column: Name | None = None
    weight_column: Name | None = None
    graph_column: Name | None = None
    directed: bool | None = None
    bipartite: bool | None = None
    knn: int | None = None
    like: dict[str, Any] | None = None  # A model's metadata, or the same of a graph.
    edge_header: bool | None = None
    node_header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    comments: str | None = None
    encoding: PerTable = None
    sheet: PerTable = None
    limits: Limits = field(default_factory=Limits)
    edge_columns: Name | Sequence[Name] | None = None
    text_model: str | None = None
    horizon: object = None
    time_formats: Mapping[str, str] | None = None
    time_zone: str | None = None
    known_in_advance: str | Sequence[str] = ()
    allow_drift: bool = False
    quoted: bool | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From a reader's arguments, among which the limits stand one by one."""
        limits, own = (
            {each.name: arguments[each.name] for each in fields(kind) if each.name in arguments}
            for kind in (Limits, cls)
        )
        text_model = own.pop("text_model", None)
        return cls(**own, text_model=text_model and os.fspath(text_model), limits=Limits(**limits))

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (".", ",", None))
        check_choice("first_id", self.first_id, (0, 1, None))
        check_choice("task", self.task, (*TASKS, None))
        for name in ("bipartite", "day_first", "quoted"):
            check_choice(name, getattr(self, name), (True, False, None))
        check_choice("allow_drift", self.allow_drift, (True, False))
        if not isinstance(self.time_formats or {}, Mapping):
            raise TypeError("'time_formats' must be a dict from columns to formats such as %y%m%d")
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

    def is_known_in_advance(self, name: str) -> bool:
        return name.casefold() in (str(each).casefold() for each in as_list(self.known_in_advance))

    def for_table(self, name: str, role: str) -> str | None:
        value: PerTable = getattr(self, name)
        return value.get(role) if isinstance(value, Mapping) else value


def as_list(given: Any) -> list[Any]:
    """Of one value, several or none."""
    if given is None or given is False:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]
