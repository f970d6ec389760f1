"""Writes the made-up tables of the walk-throughs. Usage: python docs/example_data.py FOLDER."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd


def subscribers(first: int, rows: int, fee: float = 60, rival_in: str = "") -> pd.DataFrame:
    """Return customers of a telephone company, who cancel if they are new, unbound or annoyed.

    In the region `rival_in`, a rival's offer makes them cancel far more often.
    """
    random = np.random.default_rng(first)
    contract = random.choice(["Monthly", "One year", "Two years"], rows)
    months, calls = random.integers(1, 73, rows), random.poisson(1.5, rows)
    fees = random.normal(fee, 15, rows).clip(10).round()
    odds = np.exp(-4.5 + 2 * (contract == "Monthly") - months / 25 + 0.6 * calls + fees / 30 - 1)
    region = random.choice(["North", "South", "West"], rows)
    odds *= np.where(region == rival_in, 20, 1)
    columns = {
        "customer_id": [f"C{number:04}" for number in range(first, first + rows)],
        "contract": contract,
        "months": months,
        "fee": [f"${amount:.0f}" for amount in fees],
        "support_calls": calls,
        "region": region,
        "churn": np.where(random.random(rows) < odds / (1 + odds), "yes", "no"),
    }
    return pd.DataFrame(columns)


def weekly_sales() -> pd.DataFrame:
    """Return three stores' sales, which follow the price and a demand that wanders."""
    weeks = pd.date_range("2022-01-03", periods=130, freq="W-MON").strftime("%d.%m.%Y")
    pairs = pd.MultiIndex.from_product([weeks, ["North", "South", "West"]], names=["week", "store"])
    rows, random = pairs.to_frame(index=False), np.random.default_rng(0)
    rows["area"] = np.tile([300, 450, 800], 130)
    rows["price"] = random.choice([4, 5], len(rows))
    demand = np.exp(random.normal(0, 0.04, (130, 3)).cumsum(axis=0)).ravel()
    rows["visitors"] = (10 * rows["area"] * demand).round()
    rows["sales"] = (rows["visitors"] / rows["price"]).round()
    return rows


def shop() -> "dict[str, pd.DataFrame]":
    """Return a shop's customers and orders, and whether each customer ordered in each month."""
    random = np.random.default_rng(0)
    customers = pd.DataFrame({"customer_id": range(200), "age": random.integers(18, 80, 200)})
    appetite = random.gamma(0.7, size=200)
    orders = pd.DataFrame({"customer_id": random.choice(200, 1500, p=appetite / appetite.sum())})
    days = pd.to_timedelta(random.integers(0, 365, 1500), "D")
    orders["placed"] = pd.Timestamp("2024-01-01") + days
    orders["amount"] = random.uniform(5, 50, 1500).round(2)
    cutoffs = pd.DataFrame({"cutoff": pd.date_range("2024-04-01", periods=8, freq="MS")})
    months = cutoffs.merge(customers[["customer_id"]], how="cross")
    ordered = set(zip(orders["customer_id"], orders["placed"].dt.month))
    asked = zip(months["customer_id"], months["cutoff"].dt.month)
    months["buys"] = ["yes" if pair in ordered else "no" for pair in asked]
    return {
        "shop/customers": customers,
        "shop/orders": orders,
        "months": months,
        "january": customers[["customer_id"]].assign(cutoff="2025-01-01"),
    }


def write_tables(folder: Path) -> None:
    """Write every table as a CSV file in the folder."""
    sales = weekly_sales()
    tables = {
        "customers": subscribers(0, 2000),
        "holdout": subscribers(2000, 1000),
        "all-customers": pd.concat(
            [subscribers(0, 2000), subscribers(4500, 1000, rival_in="West")]
        ),
        "this-month": subscribers(3000, 500, fee=75).drop(columns="churn"),
        "latest": subscribers(3500, 1000, rival_in="West"),
        "sales": sales[:360],
        "new-week": sales[360:363],
        "plan": sales[["week", "store", "price"]],
        **shop(),
    }
    (folder / "shop").mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    write_tables(Path(sys.argv[1]))
