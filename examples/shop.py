"""A forecast, and then labels of your own, from a shop's linked tables. Runs offline."""

import numpy as np
import pandas as pd

from pyg_dualgcn import fit, label_nodes, read_tables

START = pd.Timestamp("2023-01-01")


def make_shop(num_customers: int = 1500, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Customers leave after faulty products and slow deliveries. Their own rows say nothing."""
    rng = np.random.default_rng(seed)
    num_products, num_orders = num_customers // 10, 8 * num_customers
    faults = rng.random(num_products).round(2)
    buyer = rng.integers(num_customers, size=num_orders)
    product = rng.integers(num_products, size=num_orders)
    day = rng.integers(600, size=num_orders)
    delay = rng.poisson(rng.uniform(1, 6, num_customers)[buyer])

    asked = rng.integers(300, 600, num_customers)
    is_earlier = day < asked[buyer]
    trouble = np.bincount(buyer, is_earlier * (8 * faults[product] + delay), num_customers)
    trouble /= np.bincount(buyer, is_earlier, num_customers).clip(1)
    has_left = trouble + rng.normal(0, 0.7, num_customers) > 8.5

    customer_ids = np.arange(num_customers) + 1
    tables = {
        "customers": {
            "id": customer_ids,
            "age": rng.integers(18, 80, num_customers),
            "plan": rng.choice(["basic", "plus"], num_customers),
        },
        "products": {"id": np.arange(num_products) + 1, "fault_rate": faults},
        "orders": {
            "id": np.arange(num_orders) + 1,
            "customer_id": buyer + 1,
            "product_id": product + 1,
            "date": START + pd.to_timedelta(day, "D"),
            "days_to_deliver": delay,
        },
        "churn": {
            "customer_id": customer_ids,
            "date": START + pd.to_timedelta(asked, "D"),
            "churned": np.where(has_left, "yes", "no"),
        },
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def forecast_delays(tables: dict[str, pd.DataFrame]) -> pd.Series:
    """How long each customer will wait for an order in the next two months."""
    data = read_tables(
        tables,
        entity="customers",
        forecast="mean(orders.days_to_deliver)",
        horizon="60d",
        time_columns={"orders": "date"},
        ignore_columns="churn",
    )
    run = label_nodes(data, metric="mae")
    print(run)
    print(run.predictions.query("split == 'unlabelled'")[["id", "as_of", "prediction"]].head())
    return run.scores["mae"]


def predict_churn(tables: dict[str, pd.DataFrame]) -> float:
    options = {"label_column": "churn.churned", "time_columns": {"churn": "date", "orders": "date"}}
    data = read_tables(tables, **options)
    print(data.summary)

    # With times and no split, the earliest rows of `churn` train and the latest test.
    result = fit(data, metric="roc_auc")
    print(f"Test AUC: {result.test_scores['roc_auc']:.3f}")
    return result.test_scores["roc_auc"]


def main() -> tuple[float, pd.Series]:
    tables = make_shop()
    delays = forecast_delays(tables)
    return predict_churn(tables), delays


if __name__ == "__main__":
    main()
