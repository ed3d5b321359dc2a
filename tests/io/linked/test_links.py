import numpy as np
import pandas as pd
import pytest

from pyg_dualgcn._backend.messages import DoubtfulDataError
from tests.io.linked.samples import assert_same, links, read, shop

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
    "django": """
        shop_customer 200: id* user_id>auth_user y
        auth_user 230: id* is_staff
        shop_order 600: id* customer_id>shop_customer created_by_id>auth_user
        shop_orderitem 900: id* order_id>shop_order product_id>shop_product quantity
        shop_product 70: id* category_id>shop_category
        shop_category 12: id*
        blog_category 12: id*
        blog_post 90: id* category_id>blog_category author_id>auth_user
        shop_product_tags 200: id* product_id>shop_product tag_id>shop_tag
        shop_tag 20: id*""",
    "rails": """
        accounts 150: id* plan_id>4:plan owner_id>users y
        users 300: id* account_id>accounts invited_by_id>users sign_in_count
        projects 400: id* account_id>accounts status_id>statuses
        statuses 6: id* position
        line_items 900: id* project_id>projects address_id>addresses
        addresses 250: id* country_id>countries
        countries 30: id*""",
    "salesforce": """
        Account 120: Id* ParentId>Account OwnerId>User y
        User 25: Id* ManagerId>User
        Contact 300: Id* AccountId>Account OwnerId>User CreatedById>User
        Opportunity 400: Id* AccountId>Account LastModifiedById>User Probability
        OpportunityLineItem 900: Id* OpportunityId>Opportunity Product2Id>Product2
        Product2 40: Id*""",
    "adventure works": """
        DimCustomer 200: CustomerKey* GeographyKey>DimGeography y
        DimGeography 50: GeographyKey*
        DimProduct 90: ProductKey* ProductSubcategoryKey>DimProductSubcategory
        DimProductSubcategory 30: ProductSubcategoryKey* ProductCategoryKey>DimProductCategory
        DimProductCategory 4: ProductCategoryKey*
        DimEmployee 60: EmployeeKey* ParentEmployeeKey>DimEmployee
        FactSales 900: CustomerKey>DimCustomer ProductKey>DimProduct EmployeeKey>DimEmployee""",
    "wordpress": """
        wp_users 80: ID* y
        wp_posts 300: ID* post_author>wp_users comment_count
        wp_postmeta 900: meta_id* post_id>wp_posts
        wp_comments 700: comment_ID* comment_post_ID>wp_posts user_id>wp_users""",
    "league": """
        games 380: game_id* home_team>teams away_team>teams home_goals y
        teams 20: team_id*""",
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


def stop(tables, label="customers.churned"):
    """The one doubt, and the links that each of its remedies leads to."""
    with pytest.raises(DoubtfulDataError) as caught:
        read(tables, label)
    ((problem, remedies),) = caught.value.doubts
    return problem, [links(read(tables, label, **each)[0]) for each in remedies.values() if each]


def table(size, key="id", **columns):
    """A whole number stands for so many different ids."""
    rng = np.random.default_rng(size)
    drawn = {name: rng.integers(n, size=size) + 1 for name, n in columns.items() if type(n) is int}
    return pd.DataFrame(({key: np.arange(size) + 1} if key else {}) | columns | drawn)


def referred(data, *relation):
    """The key that each row refers to, or a list of them."""
    ids = data[relation].get("referred_ids") or data[relation[2]].node_ids
    return [(row, ids[at]) for row, at in data[relation].edge_index.t().tolist()]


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
    problem, outcomes = stop(tables)
    assert "0% are keys of 'customers'" in problem
    assert outcomes == [{"orders.customer_id": "customer"}, {}]
    with pytest.raises(ValueError, match=r"No value of orders\.customer_id"):
        read(tables, links={"orders.customer_id": "customers"})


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
    with pytest.raises(DoubtfulDataError) as caught:
        read(tables)
    remedies = [list(each.remedies.values()) for each in caught.value.doubts]
    for (first, second), to in zip(zip(*remedies), ["customers", "accounts", "payments_party"]):  # noqa: B905
        data, _ = read(tables, links=first["links"] | second["links"])
        assert links(data) == {"payments.sender": to, "payments.receiver": to}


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


@pytest.mark.parametrize("column", ["customer_id", "customer_no", "email"])
def test_a_second_key_of_the_same_name_wins_over_the_row_number(column):
    spelt = "{}@x.org".format if column == "email" else str
    customers = table(80, **{column: list(map(spelt, range(80, 0, -1)))}, churned=2)
    orders = table(240, **{column: 80})
    orders[column] = orders[column].map(spelt)
    data, notes = read({"customers": customers, "orders": orders})
    assert links(data) == {f"orders.{column}": "customers"} and not notes
    assert referred(data, "orders", column, "customers") == list(enumerate(orders[column]))


def test_an_id_beside_the_row_number_is_a_key_if_it_has_all_the_values():
    patients = table(50, "row_id", subject_id=np.arange(50) + 900, age=80)
    visits = table(200, "row_id", subject_id=np.arange(200) // 4 + 900)
    tables = {"patients": patients, "visits": visits}
    tables["labels"] = table(50, "", subject_id=patients["subject_id"], y=2)
    found = links(read(tables, "labels.y")[0])
    assert found == {"visits.subject_id": "patients", "labels.subject_id": "patients"}


def test_what_a_manager_or_a_parent_is():
    tables = {"projects": table(120, manager_id=30, y=2), "employees": table(30, manager_id=4)}
    assert set(links(read(tables, "projects.y")[0]).values()) == {"employees"}
    tables = {"sales": table(80, "entity_id", y=2), "fees": table(100, "entity_id", parent_id=80)}
    _, outcomes = stop(tables, "sales.y")
    assert [list(each.values()) for each in outcomes] == [["fees"], ["sales"], ["parent"], []]
    tables["fees"]["parent_id"] = [None] * 5 + [1, 2, 3, 4, 5] * 19
    assert links(read(tables, "sales.y")[0]) == {"fees.parent_id": "fees"}


def test_names_that_only_look_alike_and_a_copy_of_the_key():
    stories = table(100, store_id=3, y=2).assign(id=[f"s{n}" for n in range(100)])
    data, _ = read({"stories": stories.assign(legacy_id=stories["id"])}, "stories.y")
    assert links(data) == {"stories.store_id": "store"}


@pytest.mark.parametrize("classes", [("Post", "User"), ("App\\Post", "App\\User")])
def test_a_type_column_says_where_each_id_leads(classes):
    likes = table(200, post_id=40, post_type=classes * 100)
    tables = {"posts": table(60, y=2), "users": table(40), "likes": likes}
    data, notes = read(tables, "posts.y")
    expected = list(enumerate(likes["post_id"].astype(str)))
    assert referred(data, "likes", "post_id", "posts") == expected[::2]
    assert referred(data, "likes", "post_id", "users") == expected[1::2] and not notes
    assert_same(read(tables, like=data)[0], data)


def test_a_type_column_that_names_no_table_stops():
    log = table(200, user_id=40, content_type_id=3, object_id=30)
    problem, outcomes = stop({"users": table(40, y=2), "log": log}, "users.y")
    assert "'content_type_id'" in problem and outcomes[0]["log.object_id"] == "object"
    assert outcomes[1]["log.content_type_id+object_id"] == "log_object"


def test_text_ids_of_two_tables():
    ids = {kind: [f"{kind}{n}" for n in range(20)] for kind in "AD"}
    tables = {
        "accounts": pd.DataFrame({"Id": ids["A"]}),
        "deals": table(20, Id=ids["D"], key="", y=2),
    }
    tables["tasks"] = table(60, WhatId=ids["A"] + ids["D"] * 2)
    data, notes = read(tables, "deals.y")
    assert [link["rows"] for link in data.schema["links"]] == [40, 20] and not notes


@pytest.mark.parametrize(
    ("column", "cells", "named"),
    [
        ("teams", ["T1", "T2,T3", "T3; T1", None], None),
        ("team_ids", [[1], [2, 3], [3, 1], []], None),
        ("crew", ["1", "2|3", "3|1", ""], {"projects.crew": "teams"}),
    ],
)
def test_several_keys_in_a_cell(column, cells, named):
    ids = ["T1", "T2", "T3"] if column == "teams" else ["1", "2", "3"]
    tables = {"projects": table(4, **{column: cells}, y=[0, 1] * 2), "teams": table(3, id=ids)}
    data, notes = read(tables, "projects.y", links=named)
    pairs = data["projects", column, "teams"].edge_index.tolist()
    assert pairs == [[0, 1, 1, 2, 2], [0, 1, 2, 2, 0]] and not notes
    assert_same(read(tables, like=data)[0], data)


@pytest.mark.parametrize(("scope", "number"), [("shop_id", "order_no"), ("year", "order_id")])
def test_numbers_that_start_again(scope, number):
    orders = table(30, "", **{scope: np.repeat([1, 2, 3], 10), number: [*range(10)] * 3}, y=2)
    rows = np.random.default_rng(0).integers(30, size=90)
    data, _ = read({"orders": orders, "lines": orders.iloc[rows, :2]}, "orders.y")
    assert data["lines", f"{scope}+{number}", "orders"].edge_index[1].tolist() == rows.tolist()


@pytest.mark.parametrize(
    ("keys", "column", "cells", "count"),
    [
        (["001", "002", "003"], "plane_id", [1, 2, 3, 3], 4),
        ([1, 2, 3], "plane_id", [0] * 19 + [2], 1),
        ([1, 2, 3], "plane_id", [-1] * 19 + [2], 1),
        (["AB", "CD"], "plane_id", ["ab", "cd", "CD"], 3),
        (["N1", "N2", "N3"], "tailnum", ["N1", "N2", "N2", "N9"], 3),
    ],
)
def test_keys_that_are_respelt_absent_or_partly_known(keys, column, cells, count):
    flights = table(len(cells), **{column: cells}, y=np.arange(len(cells)) % 2)
    data, notes = read({"flights": flights, "planes": pd.DataFrame({column: keys})}, "flights.y")
    assert data["flights", column, "planes"].num_edges == count
    assert bool(notes) == (column == "tailnum")


def test_rounded_ids_are_named():
    tables = shop()
    tables["orders"]["customer_id"] += 10**18
    with pytest.raises(ValueError, match="'customer_id' was rounded"):
        read(tables)


@pytest.mark.parametrize("parts", [("_2023", "_2024"), ("_train", "_test"), ("Jan", "Feb"), "12"])
def test_parts_of_one_table_stop_until_they_are_joined(parts):
    whole, orders = table(80, "customer_id", age=50, y=2), table(240, customer_id=80)
    first, second = whole[:60], whole[60:].drop(columns="y")
    tables = {f"customers{parts[0]}": first, f"customers{parts[1]}": second, "orders": orders}
    problem, _ = stop(tables, f"customers{parts[0]}.y")
    assert "parts of one table" in problem
    data, _ = read({"customers": [first, second], "orders": orders}, "customers.y")
    assert data["customers"].num_nodes == 80 and (data["customers"].y >= 0).sum() == 60
    assert data["orders", "customer_id", "customers"].num_edges == 240


@pytest.mark.parametrize("name", ["django", "stack exchange", "sakila"])
def test_links_do_not_depend_on_the_order_of_rows_or_tables(name):
    tables, expected, _ = generated(LIKENESSES[name], False)
    shuffled = {each: tables[each].sample(frac=1, random_state=0) for each in reversed(tables)}
    assert links(read(shuffled, f"{next(iter(tables))}.y")[0]) == expected


def test_ids_with_no_table_match_without_their_zeros():
    tables = shop() | {"calls": pd.DataFrame({"till_id": ["01", "02", "02"]})}
    tables["orders"]["till_id"] = [1, 1, 2, 2, 3]
    assert read(tables)[0]["till"].node_ids == ["1", "2", "3"]
