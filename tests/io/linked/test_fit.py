import pandas as pd

from examples import shop
from pyg_dualgcn import fit, load, predict, read_tables, save
from tests.graphs import close


def test_the_example():
    churn, delays = shop.main()
    assert churn > 0.85  # The customers' own columns are noise.
    assert delays["This model"] < 0.9 * min(delays["Same as last period"], delays.iloc[-1])


def test_a_saved_model_reads_later_tables_and_sees_no_later_row(tmp_path):
    tables, times = shop.make_shop(300), {"churn": "date", "orders": "date"}
    result = fit(read_tables(tables, label_column="churn.churned", time_columns=times))
    save(result, tmp_path / "model")
    model, orders = load(tmp_path / "model"), tables["orders"]
    late = orders.assign(id=orders["id"] + len(orders), date=tables["churn"]["date"].max())
    tables["orders"] = pd.concat([late.assign(days_to_deliver=99), orders], ignore_index=True)
    tables["churn"] = tables["churn"].drop(columns="churned")
    close(predict(model, read_tables(tables, like=model)), result.probabilities)
