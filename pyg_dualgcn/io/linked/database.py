"""The tables of a database, and the keys that it declares."""

import sqlite3
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sql

from pyg_dualgcn.io.linked.schema import Link, Schema
from pyg_dualgcn.io.tables.formats.frames import as_text
from pyg_dualgcn.io.tables.limits import Limits
from pyg_dualgcn.io.tables.table import Table, as_cells

_BATCH = 2000  # Rows.
_LONGEST_KEY = 32  # Bytes. Longer binary values are pictures and the like.
# One snapshot, so that the tables agree while others write to them.
_POSTGRES = {"postgresql_readonly": True, "isolation_level": "REPEATABLE READ"}


def read_database(
    source: str | Path, only: str | None, is_wanted: Callable[[str], bool], limits: Limits
) -> Schema:
    """``source`` is a SQLite file or a URL. ``only`` picks a table or a view."""
    url = _parsed(source)
    name = f"{url.drivername}://{url.host or ''}/{url.database or ''}"
    if url.get_backend_name() == "sqlite":
        name = str(url.database)
    try:
        with _engine(url).connect() as connection:
            return _read(connection, name, only, is_wanted, limits)
    except ImportError as error:
        problem = f"its driver is not installed ({error})"
    except Exception as error:  # Each driver has errors of its own, which may quote the URL.
        problem = str(getattr(error, "orig", None) or error).strip()
    for secret in (url.password, *(v for values in url.normalized_query.values() for v in values)):
        problem = problem.replace(secret, "***") if secret else problem
    # Raised out here, the error has no link to the driver's.
    raise ValueError(f"The database {name} cannot be read: {problem}")


def _parsed(source: str | Path) -> sql.URL:
    if isinstance(source, Path):
        return sql.URL.create("sqlite", database=str(source))
    try:
        url = sql.make_url(source)
        # The parser takes what follows an @ in a password for the host, which messages show.
        if url.get_backend_name() == "sqlite" or "@" not in f"{url.host}{url.database}":
            return url.set(drivername="postgresql") if url.drivername == "postgres" else url
    except (sql.exc.ArgumentError, ValueError):
        pass
    raise ValueError(
        "The database URL must look like postgresql://user:password@host/database. Write an @ in "
        "the password as %40"
    )


def _engine(url: sql.URL) -> sql.Engine:
    if url.get_backend_name() == "sqlite":
        uri = f"{Path(url.database or '').expanduser().resolve().as_uri()}?mode=ro"
        connect = lambda: sqlite3.connect(uri, uri=True)  # noqa: E731
        return sql.create_engine("sqlite://", creator=connect, poolclass=sql.NullPool)
    options = _POSTGRES if url.get_backend_name() == "postgresql" else {}
    return sql.create_engine(url, poolclass=sql.NullPool, execution_options=options)


def _read(
    connection: sql.Connection,
    source: str,
    only: str | None,
    is_wanted: Callable[[str], bool],
    limits: Limits,
) -> Schema:
    inspector, schema, size = sql.inspect(connection), Schema(sources=[source]), 0
    for name in [only] if only else filter(is_wanted, inspector.get_table_names()):
        if not inspector.has_table(name):
            raise ValueError(f"It has no table or view {name!r}")
        columns = [column["name"] for column in inspector.get_columns(name)]
        table = Table(f"table {name!r}", [], np.arange(0), columns, "row")
        limits.check("max_columns", len(columns), table.source)
        # These have no types, so SQLAlchemy quotes the names and leaves the values as they are.
        query: Any = sql.select(*map(sql.column, map(_quoted, columns)))
        query = query.select_from(sql.table(_quoted(name))).execution_options(yield_per=_BATCH)
        parts = [[as_cells([])] for _ in columns]
        for rows in connection.execute(query).partitions(_BATCH):
            for column, part, values in zip(columns, parts, zip(*rows, strict=True), strict=True):
                part.append(cells := as_cells(list(map(_text, values))))
                limits.check("max_bytes", size := size + cells.nbytes, "It")
                limits.check("max_cell_length", pc.max(pc.utf8_length(cells)).as_py(), table.source)
                if isinstance(values[0], float | Decimal):
                    table.types[column] = "number"
        table.values = list(map(pa.concat_arrays, parts))
        table.lines = np.arange(len(table.values[0])) + 1
        schema.tables[name] = table
        if key := inspector.get_pk_constraint(name)["constrained_columns"]:
            schema.keys[name] = key
        for each in inspector.get_foreign_keys(name):
            if each["referred_schema"] is None:
                to, key = each["referred_table"], each["referred_columns"]
                schema.links.append(Link(name, each["constrained_columns"], to, key))
    return schema


def _quoted(name: str) -> sql.quoted_name:
    return sql.quoted_name(name, quote=True)


def _text(value: Any) -> str:
    if isinstance(value, bytes | memoryview):
        return f"0x{value.hex()}" if len(value) <= _LONGEST_KEY else ""
    return str(value) if type(value) is int else as_text(value)
