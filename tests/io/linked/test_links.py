import numpy as np
import pandas as pd
import pytest

from tests.io.linked.samples import links, read, shop

# "table rows: columns". A * marks the key, and > what a column refers to: a table, or so many ids
# that have none. Other columns hold small whole numbers, which are among every table's keys.
LIKENESSES = {
    "northwind": """
        Customers 90: CustomerID* y
        Employees 9: EmployeeID* ReportsTo>Employees Extension
        Orders 400: OrderID* CustomerID>Customers EmployeeID>Employees ShipVia>3:ship_via Freight
        Order-Details 900: OrderID>Orders ProductID>Products Quantity
        Products 77: ProductID* CategoryID>Categories UnitsOnOrder
        Categories 8: CategoryID* Size""",
    "chinook": """
        Customer 59: CustomerId* SupportRepId>Employee y
        Employee 8: EmployeeId* ReportsTo>Employee
        Invoice 412: InvoiceId* CustomerId>Customer Total
        InvoiceLine 900: InvoiceLineId* InvoiceId>Invoice TrackId>Track
        Track 300: TrackId* MediaTypeId>MediaType Bytes
        MediaType 5: MediaTypeId*
        PlaylistTrack 700: PlaylistId>Playlist TrackId>Track
        Playlist 18: PlaylistId*""",
    "folded to lower case": """
        customer 59: customerid* paid y
        invoice 412: invoiceid* customerid>customer valid
        invoiceline 900: invoicelineid* invoiceid>invoice mediatypeid>mediatype
        mediatype 5: mediatypeid*""",
    "sakila": """
        customer 200: customer_id* store_id>store address_id>address y
        address 210: address_id* city_id>city
        city 60: city_id*
        store 2: store_id* manager_staff_id>staff address_id>address
        staff 2: staff_id* address_id>address
        rental 900: rental_id* customer_id>customer film_id>film
        film 100: film_id* language_id>language original_language_id>language rental_duration
        language 6: language_id*
        film_text 100: film_id*>film length
        film_actor 500: actor_id>actor film_id>film
        actor 50: actor_id*""",
    "movielens": """
        movies 200: movieId* y
        links 200: movieId*>movies
        ratings 900: userId>60:user movieId>movies rating
        tags 200: userId>60:user movieId>movies""",
    "olist": """
        olist_customers_dataset 300: customer_id* y
        olist_orders_dataset 400: order_id* customer_id>olist_customers_dataset
        olist_order_items_dataset 600: order_id>olist_orders_dataset seller_id>olist_sellers price
        olist_order_payments_dataset 500: order_id>olist_orders_dataset payment_sequential
        olist_sellers 40: seller_id*""",
    "stack exchange": """
        Users 200: Id* Reputation Votes y
        Posts 600: Id* PostTypeId>3:post_type ParentId>Posts OwnerUserId>Users Score Comments
        Comments 900: Id* PostId>Posts UserId>Users
        Votes 900: Id* PostId>Posts VoteTypeId>5:vote_type
        PostLinks 90: Id* PostId>Posts RelatedPostId>Posts""",
    "bank": """
        accounts 200: id* branch>branches y
        branches 20: id*
        transfers 900: id* sender>accounts receiver>accounts device_id>150:device amount
        loans 80: id* from_account_id>accounts to_account_id>accounts""",
    "warehouse": """
        dim_customer 200: customer_key* y
        dim_category 12: id_category*
        people 30: id*
        fact_sales 900: customer_key>dim_customer id_category>dim_category person_id>people""",
    "tpc-h": """
        customer 150: c_custkey* y
        orders 400: o_orderkey* o_custkey>customer
        lineitem 900: l_orderkey>orders l_quantity""",
    "social": """
        users 200: id* y
        friends 900: user_id>users friend_id>users
        edges 900: id_1>users id_2>users
        device_events 900: id* device_id>800:device created_by>users""",
    "classic models": """
        customers 120: customerNumber* y
        orders 300: orderNumber* customerNumber>customers
        orderdetails 900: orderNumber>orders orderLineNumber""",
}


def generated(text, with_text_ids):
    rng = np.random.default_rng(0)
    lines = [line.replace(": ", " ").split() for line in text.strip().splitlines()]
    sizes = {name: int(size) for name, size, *_ in lines}
    tables, expected, features = {}, {}, {}
    for name, _, *columns in lines:
        frame, size = {}, sizes[name]
        for spec in columns:
            column, _, to = spec.partition(">")
            count, _, to = to.rpartition(":")
            values = rng.integers(int(count or sizes.get(to, 5)), size=size) + 1
            if column.endswith("*"):
                values = np.arange(size) + 1
            elif not to and column != "y":
                features.setdefault(name, []).append(column)
            if with_text_ids and (to or column.endswith("*")):
                values = [f"{to or name}{value}" for value in values]
            frame[column.rstrip("*")] = values
            expected |= {f"{name}.{column.rstrip('*')}": to} if to else {}
        tables[name] = pd.DataFrame(frame)
    return tables, expected, features


@pytest.mark.parametrize("with_text_ids", [False, True])
@pytest.mark.parametrize("name", LIKENESSES)
def test_links_are_found_in_likenesses_of_known_databases(name, with_text_ids):
    tables, expected, features = generated(LIKENESSES[name], with_text_ids)
    data, notes = read(tables, f"{next(iter(tables))}.y")
    assert links(data) == expected and not notes
    assert data.collect("feature_names", allow_empty=True) == features


def test_a_link_runs_from_the_row_to_what_it_refers_to():
    data, notes = read(shop())
    assert data["orders", "customer_id", "customers"].edge_index.tolist() == [
        [0, 1, 2, 4],
        [1, 1, 0, 3],
    ]
    assert not notes  # An empty cell does not dangle.
    assert "orders.customer_id -> customers: 4 links" in data.summary.splitlines()


def test_dangling_keys_are_counted():
    tables = shop()
    tables["orders"]["customer_id"] = [2, 9, 9, 1, 4]
    data, notes = read(tables)
    assert "2 of the 5 rows of orders.customer_id refer to no row of 'customers'" in notes
    assert data.schema["links"][0]["dangling"] == 2


def test_a_name_is_confirmed_by_value():
    tables = shop()
    tables["orders"]["customer_id"] = [70, 70, 80, 80, 90]
    data, notes = read(tables)
    assert links(data) == {"orders.customer_id": "customer"}
    assert "has only 0% of its ids" in notes and "No link leads" in notes
    assert data["orders"].feature_names == ["total"]


def test_a_repeated_or_empty_key_is_named():
    tables = shop()
    tables["customers"]["id"] = [1, 2, 2, 4]
    with pytest.raises(ValueError, match=r"row 2: the key customers.id repeats '2' from row 1"):
        read(tables)
    tables["customers"]["id"] = [1, 2, None, 4]
    with pytest.raises(ValueError, match="the key in column 'id' is empty"):
        read(tables)


def test_named_links():
    tables = shop()
    tables["customers"]["email"] = ["a@x", "b@x", None, None]
    tables["orders"] = tables["orders"].assign(who=["b@x", "a@x", "a@x", None, None], till=7)
    named = {"orders.who": "customers.email", "Orders.Till": "tills", "orders.customer_id": None}
    data, _ = read(tables, links=named)
    assert links(data) == {"orders.who": "customers", "orders.till": "tills"}
    assert data["orders", "who", "customers"].edge_index.tolist() == [[0, 1, 2], [1, 0, 0]]
    assert data["tills"].node_ids == ["7"] and "x" not in data["tills"]
    assert data["orders"].feature_names == ["customer_id", "total"]
    with pytest.raises(ValueError, match="links='nobody' is not in"):
        read(tables, links={"orders.nobody": "customers"})


def test_ids_that_fit_two_tables_are_not_guessed():
    ids, rng = np.arange(200), np.random.default_rng(0)
    tables = {
        "customers": pd.DataFrame({"id": ids, "churned": ids % 2}),
        "accounts": pd.DataFrame({"id": ids}),
        "payments": pd.DataFrame(rng.choice(ids, (900, 2)), columns=["sender", "receiver"]),
    }
    data, notes = read(tables)
    assert "payments.sender may refer to" in notes
    assert set(links(data).values()) == {"payments_party"}


def test_a_few_busy_senders():
    rng = np.random.default_rng(0)
    accounts = pd.DataFrame({"id": range(900), "y": rng.integers(2, size=900)})
    payments = pd.DataFrame(rng.integers(50, size=(400, 2)), columns=["sender", "receiver"])
    data, _ = read({"accounts": accounts, "payments": payments}, "accounts.y")
    assert links(data) == {"payments.sender": "accounts", "payments.receiver": "accounts"}


def test_a_link_that_has_no_repeats_yet_is_no_key():
    tables = shop() | {"calls": pd.DataFrame({"customer_id": [1, 2]})}
    later = tables | {"calls": pd.DataFrame({"customer_id": [1, 1]})}
    assert read(later, like=read(tables)[0])[0]["calls"].num_nodes == 2


def test_text_keys_need_no_name():
    codes = [f"C{number}" for number in range(20)]
    customers = pd.DataFrame({"handle": codes, "churned": [0, 1] * 10})
    data, _ = read({"customers": customers, "calls": pd.DataFrame({"who": codes * 2})})
    assert links(data) == {"calls.who": "customers"}


def test_composite_keys():
    tables = {
        "lines": pd.DataFrame({"a": ["x|", "x", "y"], "b": ["1", "|1", "1"], "y": [0, 1, 0]}),
        "returns": pd.DataFrame({"a": ["y", "x", "y"], "b": ["1", "|1", None]}),
    }
    data, _ = read(tables, "lines.y", id_column="lines.a+b", links={"returns.a+b": "lines"})
    assert data["returns", "a+b", "lines"].edge_index.tolist() == [[0, 1], [2, 1]]
    with pytest.raises(ValueError, match=r"returns.c does not fit the key of .lines., .* b\+a"):
        read(
            tables | {"returns": tables["returns"].rename(columns={"b": "c", "a": "b"})},
            "lines.y",
            id_column="lines.b+a",
            links={"returns.c": "lines"},
        )


def test_the_label_is_no_link():
    tables = shop() | {"segments": pd.DataFrame({"id": [1, 2]})}
    tables["customers"]["segment_id"] = [1, 2, 1, 2]
    assert "customers.segment_id" not in links(read(tables, "customers.segment_id")[0])
