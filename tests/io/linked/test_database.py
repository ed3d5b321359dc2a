import json
import pickle
import sqlite3
import traceback

import numpy as np
import pytest

from examples.shop import make_shop
from tests.cli.running import succeeds
from tests.io.linked.conftest import PASSWORD
from tests.io.linked.samples import assert_same, links, read, shop

sql = pytest.importorskip("sqlalchemy")

ODD = 'odd"; DROP TABLE customers; -- 5% :x'
QUOTED = '"' + ODD.replace('"', '""') + '"'
SCRIPT = [
    "CREATE TABLE customers (n INTEGER PRIMARY KEY, boss INTEGER REFERENCES customers, "
    "email TEXT UNIQUE, photo BYTEA, vip BOOLEAN, churned TEXT)",
    "CREATE TABLE products (id INTEGER PRIMARY KEY, price NUMERIC(6, 2))",
    # The declared key contradicts the name.
    "CREATE TABLE orders (id INTEGER, line INTEGER, product_id INTEGER REFERENCES customers (n), "
    '"date" TIMESTAMP, PRIMARY KEY (id, line))',
    f'CREATE TABLE {QUOTED} (o INTEGER, l INTEGER, "select" TEXT REFERENCES customers (email), '
    f"{QUOTED} REAL, FOREIGN KEY (o, l) REFERENCES orders (id, line))",
    "CREATE TABLE unused (id INTEGER PRIMARY KEY)",
    "CREATE VIEW leavers AS SELECT n AS customer_id FROM customers WHERE churned = 'yes'",
    "INSERT INTO customers VALUES (1, NULL, 'a@x', NULL, TRUE, 'no'), "
    "(2, 1, 'b@x', NULL, FALSE, 'yes')",
    "INSERT INTO products VALUES (1, 1.50), (2, 1200.25)",
    "INSERT INTO orders VALUES (1, 1, 2, '1970-01-02 00:00:01'), (1, 2, 1, '1970-01-03 00:00:00')",
    f"INSERT INTO {QUOTED} VALUES (1, 2, 'b@x', 0.5)",
]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def database(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("a b?#") / "shop.db"
    url = sql.URL.create("sqlite", database=str(path))
    if request.param == "postgres":
        url = request.getfixturevalue("postgres")
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        for statement in SCRIPT:
            connection.connection.cursor().execute(statement)
        connection.execute(sql.text("UPDATE customers SET photo = :p"), {"p": bytes(range(256))})
    return url if request.param == "postgres" else path


def test_declared_keys_win_and_odd_names_are_safe(database):
    data, _ = read(database, time_columns={"orders": "date"})
    assert links(data) == {
        "customers.boss": "customers",
        "orders.product_id": "customers",
        f"{ODD}.o+l": "orders",
        f"{ODD}.select": "customers",
    }
    assert data[ODD, "o+l", "orders"].edge_index.tolist() == [[0], [1]]
    assert data[ODD, "select", "customers"].edge_index.tolist() == [[0], [1]]
    assert data[ODD].feature_names == [ODD] and data[ODD].time.tolist() == [2 * 86400]
    assert data["orders"].time.tolist() == [86401, 2 * 86400]
    assert data["customers"].feature_names == ["vip"]
    assert data["customers"].x.tolist() == [[1], [0]]
    np.testing.assert_allclose(data["products"].x, [[1.5], [1200.25]])
    assert data.schema["left_out"] == ["unused"] and "leavers" not in data.node_types
    assert PASSWORD.encode() not in pickle.dumps(data)
    assert_same(read(database, like=data)[0], data)


def test_a_dict_picks_tables_and_views(database):
    data, _ = read({"customers": database, "leavers": database})
    assert links(data) == {"customers.boss": "customers", "leavers.customer_id": "customers"}
    json.dumps(data.columns, allow_nan=False)


@pytest.mark.parametrize("limit", [{"max_bytes": 50}, {"max_columns": 5}, {"max_cell_length": 9}])
def test_limits(database, limit):
    with pytest.raises(ValueError, match=f"raise {next(iter(limit))}="):
        read(database, **limit)


def test_sqlite_is_as_the_frames_and_is_never_written(tmp_path):
    path = tmp_path / "shop.data"
    with sqlite3.connect(path) as connection:
        for name, frame in shop().items():
            frame.to_sql(name, connection, index=False)
    connection.close()
    before = path.read_bytes()
    for source in (path, f"sqlite:///{path}", sql.make_url(f"sqlite:///{path}")):
        assert_same(read(source)[0], read(shop())[0])
    with pytest.raises(ValueError, match="cannot be read: unable to open"):
        read(f"sqlite:///{tmp_path}/absent.db")
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_training_from_a_url_writes_no_password(postgres, tmp_path):
    server = sql.create_engine(postgres, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.exec_driver_sql("CREATE DATABASE shop")
    url = postgres.replace("/postgres", "/shop")
    for name, frame in make_shop(100).items():
        frame.to_sql(name, sql.create_engine(url, poolclass=sql.NullPool), index=False)
    printed = succeeds(f"train --tables {url} --label-column churn.churned --out {tmp_path}/run")
    printed += succeeds(f"predict --tables {url} --model {tmp_path}/run --out {tmp_path}/new.csv")
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) > 3 and "orders" in printed
    assert not any(PASSWORD.encode() in each for each in [*written, printed.encode()])


def test_postgres_is_read_only(postgres):
    with sql.create_engine(postgres, poolclass=sql.NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE SEQUENCE visits")
        connection.exec_driver_sql("CREATE VIEW counted AS SELECT nextval('visits')")
    with pytest.raises(ValueError, match="read-only transaction"):
        read({"counted": postgres})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ann:", "bob:", "authentication failed"),
        ("/postgres", f"/absent?password={PASSWORD}", "does not exist"),
        ("ann:", "ann:x@", "%40"),
        ("+psycopg", "+absent", "load plugin"),
        ("://", ":/", "does not exist"),
        ("@127.0.0.1", "", "must look like"),
    ],
)
def test_no_password_is_in_an_error_or_its_chain(postgres, old, new, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message) as caught:
        read(postgres.replace(old, new))
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None and caught.value.__cause__ is None
