"""The tables of a database, and the keys that it declares."""

import contextlib
import re
import sqlite3
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sql
from sqlalchemy.dialects.postgresql.ranges import AbstractRange

from pyg_dualgcn._backend.messages import decided
from pyg_dualgcn.io.linked.database import Database, Link
from pyg_dualgcn.io.tables.formats.frames import as_text
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import Table, as_cells

_BATCH = 2000  # Rows.
_LONGEST_KEY = 32  # Bytes. Longer binary values are pictures and the like.
# One snapshot, so that the tables agree while others write to them.
_POSTGRES = {"postgresql_readonly": True, "isolation_level": "REPEATABLE READ"}
# Partitions, whose rows their parent has too, and the columns that this user may not read.
_HIDDEN = """
    SELECT relname, NULL FROM pg_class JOIN pg_inherits ON inhrelid = oid
    WHERE pg_table_is_visible(oid) AND pg_table_is_visible(inhparent)
    UNION SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = oid
    WHERE pg_table_is_visible(oid) AND NOT has_column_privilege(oid, attnum, 'SELECT')
"""
_CANNOT_START_LOG = ("SQLITE_CANTOPEN", "SQLITE_READONLY_DIRECTORY")


def read_database(
    source: str | Path, only: str | None, is_wanted: Callable[[str], bool], options: Options
) -> Database:
    """``source`` is a SQLite file or a URL. ``only`` picks a table or a view."""
    url = _parsed(source)
    name = f"{url.drivername}://{url.host or ''}/{url.database or ''}"
    if url.get_backend_name() == "sqlite":
        name = str(url.database)
    try:
        with _engine(url).connect() as connection:
            return _read(connection, name, only, is_wanted, options)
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
    with contextlib.suppress(sql.exc.ArgumentError, ValueError):
        url = sql.make_url(source)
        # The parser takes what follows an @ in a password for the host, which messages show.
        if url.get_backend_name() == "sqlite" or not re.search("://[^:]*:.*@.*@", source):
            return url.set(drivername="postgresql") if url.drivername == "postgres" else url
    raise ValueError(
        "The database URL must look like postgresql://user:password@host/database. Write an @ in "
        "the password as %40"
    )


def _engine(url: sql.URL) -> sql.Engine:
    if url.get_backend_name() == "sqlite":
        connect = partial(_open_sqlite, Path(url.database or "").expanduser().resolve())
        return sql.create_engine("sqlite://", creator=connect, poolclass=sql.NullPool)
    options = _POSTGRES if url.get_backend_name() == "postgresql" else {}
    return sql.create_engine(url, poolclass=sql.NullPool, execution_options=options)


def _open_sqlite(path: Path) -> sqlite3.Connection:
    # SQLite takes the server of a Windows network path only as a part of the path.
    uri = re.sub("^file://(?!/)", "file:////", path.as_uri())
    connection = sqlite3.connect(f"{uri}?mode=ro", uri=True)
    try:
        connection.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        # In a read-only folder it cannot start a write-ahead log. With none, the file is whole.
        is_whole = not Path(f"{path}-wal").exists()
        connection.close()
        if not (is_whole and error.sqlite_errorname in _CANNOT_START_LOG):
            raise
        return sqlite3.connect(f"{uri}?immutable=1", uri=True)
    return connection


def _read(
    connection: sql.Connection,
    source: str,
    only: str | None,
    is_wanted: Callable[[str], bool],
    options: Options,
) -> Database:
    if connection.dialect.name == "sqlite":  # Its driver begins no transaction for a SELECT.
        connection.exec_driver_sql("BEGIN")
    is_postgres = connection.dialect.name == "postgresql"
    inspector, database, size = sql.inspect(connection), Database(sources=[source]), 0
    hidden = set(map(tuple, connection.exec_driver_sql(_HIDDEN))) if is_postgres else set()
    hidden -= {(name, None) for name in options.known("tables") or ()}  # A model may need them.
    names = [name for name in inspector.get_table_names() if (name, None) not in hidden]
    limits, database.views = options.limits, [] if only else inspector.get_view_names()
    for name in [only] if only else filter(is_wanted, names):
        if not inspector.has_table(name):
            raise ValueError(f"It has no table or view {name!r}")
        types = {column["name"]: column["type"] for column in inspector.get_columns(name)}
        table = Table(f"table {name!r}", [], np.arange(0), list(types), "row")
        limits.check("max_columns", len(types), table.source)
        # These have no types, so SQLAlchemy quotes the names and leaves the values as they are.
        columns: list[Any] = [sql.column(_quoted(column)) for column in types]
        if is_postgres:
            columns = list(map(_loadable, columns, types.values()))
        for at, column in enumerate(types):
            if (name, column) in hidden:
                columns[at] = sql.null()
                decided(f"{name}.{column} was not read, as the database does not grant it")
        query = sql.select(*columns).select_from(sql.table(_quoted(name)))
        parts = [[as_cells([])] for _ in columns]
        for rows in connection.execute(query.execution_options(yield_per=_BATCH)).partitions():
            for column, part, values in zip(types, parts, zip(*rows, strict=True), strict=True):
                part.append(cells := as_cells(list(map(_text, values))))
                limits.check("max_bytes", size := size + cells.nbytes, "It")
                limits.check("max_cell_length", pc.max(pc.utf8_length(cells)).as_py(), table.source)
                if {float, Decimal} & set(map(type, values)):
                    table.types[column] = "number"
        table.values = list(map(pa.concat_arrays, parts))
        if key := inspector.get_pk_constraint(name)["constrained_columns"]:
            database.keys[name] = key
        database.tables[name] = _sorted(table, key)
        for each in inspector.get_foreign_keys(name):
            to, key = each["referred_table"], each["referred_columns"]
            if each["referred_schema"]:  # Its table is not read, whatever has that name here.
                to, key = f"{each['referred_schema']}_{to}", []
            database.links.append(Link(name, each["constrained_columns"], to, key))
    return database


def _loadable(column: Any, kind: Any) -> Any:
    """Python has no date for PostgreSQL's ``infinity``, which stands for none."""
    if isinstance(kind, sql.Date | sql.DateTime):
        first, end = sql.text("'0001-01-01'"), sql.text("'10000-01-01'")
        return sql.case(((column >= first) & (column < end), column))
    return sql.cast(column, sql.Text) if isinstance(kind, AbstractRange) else column


def _sorted(table: Table, key: list[str]) -> Table:
    """A database gives its rows in any order, and in another after an update."""
    columns = [table.values[table.position("key", each)] for each in key] or table.values
    # With blanks before them, whole numbers sort as numbers.
    padded = [pc.if_else(pc.ascii_is_decimal(c), pc.ascii_lpad(c, 20, " "), c) for c in columns]
    names = list(map(str, range(len(padded))))
    order = pc.sort_indices(pa.table(padded, names), [(name, "ascending") for name in names])
    values = [cells.take(order) for cells in table.values]
    return replace(table, values=values, lines=np.arange(len(order)) + 1)


def _quoted(name: str) -> sql.quoted_name:
    return sql.quoted_name(name, quote=True)


def _text(value: Any) -> str:
    if isinstance(value, bytes | memoryview):
        return f"0x{value.hex()}" if len(value) <= _LONGEST_KEY else ""
    return str(value) if type(value) is int else as_text(value)
