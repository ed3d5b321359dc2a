"""What a reader settled about its tables. It is ``data.columns``, and a model keeps it so that
``like`` reads later tables the same way.

Models and stored graphs hold it as JSON. So a key keeps its meaning, and a new one may be absent.
"""

from typing import Any, TypeAlias, TypedDict

Encoders: TypeAlias = list[dict[str, Any]]  # From `Encoder.to_dict`, in the order of the tensor.


class Schema(TypedDict, total=False):
    """What both readers record."""

    label: str | list[str] | None
    task: str
    unlabelled: Any  # The option, as are the other keys that have an option's name.
    split: list[Any]  # The columns that gave the masks.


class GraphSchema(Schema, total=False):
    id: str | None
    id_column: bool
    numbered: bool  # A node's id is its row's number.
    first_id: int
    graph_column: str | int
    features: Encoders  # `x` has those of the node table,
    sparse: list[str]  # then the columns of a matrix or a long table,
    wide: Encoders  # or those of a wide one.
    names: list[str]  # Of the encoders' outputs.
    ends: list[str]
    weight: str | None
    directed: bool
    bipartite: bool
    edge_columns: Encoders
    edge_names: list[str]
    knn: int
    approximate: bool  # The search for neighbours may be.


class TableLayout(TypedDict, total=False):
    key: list[str]
    time: Any  # Its column, None to take the time of what it links to, or False for no time.
    types: dict[str, str | None]  # The columns to encode, until `features` takes their place.
    features: Encoders
    dates: list[str]  # The features that are times on the calendar.
    kept: dict[str, list[int]]  # By column, its outputs in `x`, where that has only some.
    is_sparse: bool
    left_out: list[str]


class LinkedSchema(Schema, total=False):
    given: dict[str, Any]  # The arguments that later tables cannot change.
    target: Any  # The label's table. It is None until a forecast has made that.
    class_names: list[str]
    tables: dict[str, TableLayout]
    links: list[dict[str, Any]]  # The fields of each `Link`,
    clocks: dict[str, dict[str, Any]]  # and of each column's `Clock`.
    clock: str | None  # "calendar" or "count".
    time_formats: dict[str, str]
    time_zone: str | None
    has_periods: bool  # Times differ in resolution, so a row has a first and a last moment.
    sees_all: bool  # The labels were said to have no time.
    span: list[Any]  # The horizon.
    active_within: Any
    has_seasons: bool  # A forecast's dates cover them. It is dropped once the types are settled.
    usual: dict[str, float]  # The shares of links and times that are filled,
    last_count: float  # and where a count of time ended: later tables are checked against both.
