"""The role of every column: found for new tables, or taken from a model."""

import copy
from collections.abc import Mapping
from typing import Any

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.linked.database import Database, Link
from pyg_dualgcn.io.linked.links import Linker
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.schema import LinkedSchema, TableLayout
from pyg_dualgcn.io.tables.splits import split_positions
from pyg_dualgcn.io.tables.table import listed

Place = tuple[str, str]  # A table and a column.


def find_layout(database: Database, given: dict[str, Any], options: Options) -> LinkedSchema:
    """``given`` are the arguments of ``read_tables``."""
    for name in [name for name, table in database.tables.items() if not len(table)]:
        del database.tables[name]
        database.left_out.append(name)
    # A forecast makes the label's table once the others have their links and times.
    target, labels = (None, []) if given["forecast"] else _label(database, given)
    left_out = {name.casefold() for name in database.left_out}
    times = _time_columns(database, given["time_columns"])
    types = given["column_types"] if isinstance(given["column_types"], Mapping) else {}
    kinds = {_place(database, "column_types", name): kind for name, kind in types.items()}
    for name, key in (database.columns("id_column", each) for each in as_list(given["id_column"])):
        database.keys[name] = key

    formats, known = options.time_formats or (), as_list(options.known_in_advance)
    for option, names in [("time_formats", formats), ("known_in_advance", known)]:
        for each in map(str, names):
            if database.find(each) is None and each.casefold() not in left_out:
                database.columns(option, each)

    unused, split = set[Place](), []
    for each in as_list(given["ignore_columns"]):
        if str(each).casefold() not in left_out:
            unused.add(_place(database, "ignore_columns", each))
    if target is not None:
        table, unused = database.tables[target], unused | {(target, label) for label in labels}
        taken = {table.find(column) for name, column in [*unused, *kinds] if name == target}
        split = find_split(database, target, given["split_column"], taken)
        unused |= {(target, table.columns[position]) for position in split}
        if clash := [each for each in labels if each in database.keys.get(target, ())]:
            raise ValueError(f"{target}.{clash[0]} cannot be both a key and the label")
    timed = {(name, column) for name, column in times.items() if isinstance(column, str)}
    linker = Linker(database, {*unused, *kinds, *timed})
    linker.run(given["links"] or {})
    if clash := [each for each in labels if (target, each) in linker.ids]:
        raise ValueError(f"{target}.{clash[0]} cannot be both a link and the label")

    for link in database.links:
        # A link may have no repeats by chance, and get some in later tables.
        is_guess = link.table not in linker.stated and database.keys.get(link.table) == link.columns
        is_needed = link.table in (each.to for each in database.links)
        if is_guess and not is_needed and (link.table != target or times.get(link.table)):
            del database.keys[link.table]

    unused |= linker.ids - {*kinds} | timed
    layouts: dict[str, TableLayout] = {}
    for name, table in database.tables.items():
        free = [column for column in table.columns if (name, column) not in unused]
        layouts[name] = {
            "key": database.keys.get(name, []),
            "time": times.get(name),
            "types": {column: kinds.get((name, column)) for column in free},  # Until it is fitted.
            "left_out": [],
        }
    return {
        "target": target,
        "label": labels[0] if len(labels) == 1 else labels,
        "unlabelled": options.unlabelled,
        "time_formats": dict(options.time_formats or {}),
        "time_zone": options.time_zone,
        "clocks": {},
        "split": [] if given["split_column"] is False else split,
        "tables": layouts,
        "links": [link._asdict() for link in database.links],
    }


def stored_layout(database: Database, columns: LinkedSchema) -> LinkedSchema:
    """A copy of a model's, once the tables are known to have what it needs."""
    if missing := [name for name in columns["tables"] if database.find(name) is None]:
        raise ValueError(f"The model needs the tables {listed(missing)}, which are missing")
    tables = {name: database.tables[database.find(name) or name] for name in columns["tables"]}
    database.left_out += [name for name in database.tables if not Database(tables).find(name)]
    database.tables, database.links = tables, [Link(**link) for link in columns["links"]]
    for name, layout in columns["tables"].items():
        needed = [*layout["key"], *as_list(layout["time"])]
        needed += [feature["name"] for feature in layout["features"]]
        needed += [each for link in database.links if link.table == name for each in link.columns]
        needed += [each for link in database.links if link.to == name for each in link.key]
        if missing := [each for each in dict.fromkeys(needed) if tables[name].find(each) is None]:
            raise ValueError(f"{tables[name].source} lacks the model's columns {listed(missing)}")
    clocks = {  # The first models took numbers as they were.
        f"{name}.{layout['time']}": {
            "unit": "date" if layout.get("has_dates") else "number",
            "resolution": 0,
            "day_first": layout.get("day_first"),
        }
        for name, layout in columns["tables"].items()
        if layout["time"]
    }
    copied = copy.deepcopy(columns)
    copied.setdefault("clocks", clocks)
    copied.pop("split", None)
    return copied


def find_split(database: Database, target: str, given: Any, taken: set[Any]) -> list[int]:
    table = database.tables[target]
    places = [
        _place(database, "split_column", each) if table.find(each) is None else (target, each)
        for each in as_list(given)
    ]
    if any(name != target for name, _ in places):
        raise ValueError(
            f"{argument('split_column')} must be in the label's table, {target!r} (got {given!r})"
        )
    return split_positions(table, [column for _, column in places], taken)


def _place(database: Database, option: str, name: object) -> Place:
    name, column = database.table_and_column(option, name)
    table = database.tables[name]
    return name, table.columns[table.position(option, column)]


def _label(database: Database, given: dict[str, Any]) -> tuple[str, list[str]]:
    places = []
    for each in as_list(given["label_column"]) or [None]:
        name, column = database.table_and_column("label_column", each)
        is_in_files = given["labels"] is not None and database.tables[name].find(column) is None
        places.append((name, column) if is_in_files else _place(database, "label_column", each))
    if len(tables := list(dict(places))) > 1:
        raise ValueError(f"The label columns must be in one table (got {listed(tables)})")
    return tables[0], [column for _, column in dict.fromkeys(places)]


def _time_columns(database: Database, given: Any) -> dict[str, str | bool]:
    """By table, its time column, or False if it is said to have none."""
    if given is False:
        return dict.fromkeys(database.tables, False)
    texts = list(map(str, as_list(given)))
    if isinstance(given, Mapping):
        texts = [f"{name}.{each}" if each else f"{name}=False" for name, each in given.items()]
    places: set[tuple[str, str | bool]] = {
        (database.table_and_column("time_columns", f"{text[:-6]}.")[0], False)
        if text.casefold().endswith("=false")
        else _place(database, "time_columns", text)
        for text in texts
    }
    if len(dict(places)) < len(places):
        raise ValueError(f"A table can have one time column (got {given!r})")
    return dict(places)
