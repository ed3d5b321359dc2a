import json
import os
import pickle
import shutil
import sqlite3
import tempfile
import traceback
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from examples.shop import make_shop
from tests.cli.running import succeeds
from tests.io.linked.conftest import PASSWORD
from tests.io.linked.samples import assert_same, links, read, shop

sql = pytest.importorskip("sqlalchemy")
reader = pytest.importorskip("pyg_dualgcn.io.linked.sql")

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
    data, _ = read(database, time_columns={"orders": "date", "customers": False})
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
    url = created(postgres, "shop", "SELECT 1")
    for name, frame in make_shop(100).items():
        frame.to_sql(name, sql.create_engine(url, poolclass=sql.NullPool), index=False)
    flags = "--label-column churn.churned --time-column False --recipe gcn --epochs 2"
    printed = succeeds(f"train --tables {url} {flags} --out {tmp_path}/run")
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


def created(postgres, name, script):
    """The URL of a new database."""
    server = sql.create_engine(postgres, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return executed(postgres.replace("/postgres", f"/{name}"), script)


def executed(url, script):
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        connection.connection.cursor().execute(script)
    return url


CUSTOMERS = """
    CREATE TABLE customers (id INT PRIMARY KEY, age INT, churned BOOLEAN);
    INSERT INTO customers SELECT n, 20 + n, mod(n, 2) = 0 FROM generate_series(1, 12) n;
"""


def test_partitions_are_read_once_and_other_schemas_stay_apart(postgres):
    script = """
        CREATE SCHEMA crm; CREATE TABLE crm.customers (id INT PRIMARY KEY);
        INSERT INTO crm.customers VALUES (1), (2);
        CREATE TABLE orders (buyer INT REFERENCES customers, total INT) PARTITION BY RANGE (total);
        CREATE TABLE small PARTITION OF orders FOR VALUES FROM (0) TO (5);
        CREATE TABLE large PARTITION OF orders DEFAULT;
        INSERT INTO orders SELECT n, n FROM generate_series(1, 9) n;
        CREATE TABLE calls (id INT PRIMARY KEY, customer_id INT REFERENCES crm.customers);
        CREATE TABLE old_calls () INHERITS (calls);
        INSERT INTO calls VALUES (1, 1), (2, 2); INSERT INTO old_calls VALUES (3, 2);
    """
    data, _ = read(url := created(postgres, "parted", CUSTOMERS + script))
    assert data.num_nodes_dict == {"customers": 12, "orders": 9, "calls": 3, "crm_customers": 2}
    assert links(data) == {"orders.buyer": "customers", "calls.customer_id": "crm_customers"}
    picked, _ = read({"customers": url, "small": url})
    assert_same(read(url, like=picked)[0], picked)


def test_an_update_changes_no_order(postgres):
    script = """
        CREATE TABLE calls (customer_id INT, minutes INT);
        INSERT INTO calls SELECT 1 + mod(n, 12), n FROM generate_series(1, 30) n;
    """
    url = created(postgres, "updated", CUSTOMERS + script)
    before, _ = read(url)
    executed(url, "UPDATE customers SET age = age WHERE id < 5")
    executed(url, "UPDATE calls SET minutes = minutes WHERE minutes < 9")
    assert_same(read(url)[0], before)
    assert before["customers"].node_ids == list(map(str, range(1, 13)))


def test_infinity_decimals_and_a_column_that_is_not_granted(postgres):
    script = f"""
        ALTER TABLE customers ADD secret INT DEFAULT 1, ADD hint INT, ADD rate NUMERIC(6, 3),
            ADD until TIMESTAMPTZ DEFAULT 'infinity', ADD born DATE DEFAULT '-infinity',
            ADD valid TSRANGE DEFAULT '[2020-01-01, infinity)';
        UPDATE customers SET rate = id + 0.25, born = DATE '1990-01-01' + id WHERE id > 1;
        CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}';
        GRANT SELECT (id, age, churned, rate, until, born, valid) ON customers TO guest;
    """
    url = created(postgres, "granted", CUSTOMERS + script).replace("ann:", "guest:")
    data, _ = read(url, decimal=",", ignore_columns="customers.hint")
    x, names = data["customers"].x, data["customers"].feature_names
    np.testing.assert_array_equal(x[:3, names.index("rate")], [np.nan, 2.25, 3.25])
    assert x[:, names.index("born (day)")].isnan().tolist() == [True] + [False] * 11
    assert "secret" not in names and "secret" in data.summary


@pytest.fixture
def logged(tmp_path):
    """A SQLite file with a write-ahead log, and a connection that writes to it."""
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        for name, frame in shop().items():
            frame.to_sql(name, connection, index=False)
        yield tmp_path / "shop.db", connection


def test_sqlite_tables_are_of_one_moment(logged, monkeypatch):
    path, writer = logged
    original = reader._sorted

    def meanwhile(*arguments):
        writer.execute("INSERT INTO orders VALUES (6, 1, 3.5)")
        return original(*arguments)

    monkeypatch.setattr(reader, "_sorted", meanwhile)
    assert_same(read(path)[0], read(shop())[0])


@pytest.mark.skipif(os.name != "posix", reason="It sets a folder's permissions.")
def test_sqlite_with_a_log_in_a_read_only_folder(logged):
    path, writer = logged
    writer.close()
    expected, user = read(path)[0], os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(path, folder)
        Path(folder).chmod(0o555)
        os.seteuid(user or 65534)  # Root may write anywhere.
        try:
            data, _ = read(copy)
        finally:
            os.seteuid(user)
    assert_same(data, expected)


def test_a_windows_network_path_has_no_host_in_its_uri(monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", connect := Mock())
    reader._open_sqlite(Mock(as_uri=lambda: "file://server/share/shop.db"))
    connect.assert_called_once_with("file:////server/share/shop.db?mode=ro", uri=True)


@pytest.mark.parametrize("password", ["a@bcd?e", "a@bcd/e", "a@bcd?e=f", "a?b@bcd"])
def test_no_part_of_a_password_is_taken_for_the_host(password, monkeypatch):
    monkeypatch.setattr(reader, "_engine", None)
    with pytest.raises(ValueError, match="%40") as caught:
        read(f"postgresql://ann:{password}@127.0.0.1/shop")
    assert "bcd" not in str(caught.value)


def test_a_naive_time_beside_a_zoned_one_needs_its_zone(postgres):
    script = """
        ALTER DATABASE zoned SET timezone = 'Asia/Tokyo';
        ALTER TABLE customers ADD asked TIMESTAMP DEFAULT '2024-01-02 12:30';
        CREATE TABLE orders (customer_id INT REFERENCES customers, placed TIMESTAMPTZ);
        INSERT INTO orders VALUES (1, '2024-01-02 13:30+09'), (2, '2024-01-02 11:30+09');
    """
    url, times = (
        created(postgres, "zoned", CUSTOMERS + script),
        ["customers.asked", "orders.placed"],
    )
    with pytest.raises(ValueError, match="time_zone"):
        read(url, time_columns=times)
    data, _ = read(url, time_columns=times, time_zone="Asia/Tokyo")
    assert (data["orders"].time - data["customers"].time[0]).tolist() == [3600, -3600]
