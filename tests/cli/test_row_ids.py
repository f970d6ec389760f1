"""predict says which row each answer is for, and which value is behind each reason."""

import numpy as np
import pandas as pd
import pytest
from support import cli_in_process

FLAGS = ["--max-trials", 1, "--cv", 2, "--cores", 1]


def predicted(folder, table, *flags):
    table.to_csv(folder / "new.csv", index=False)
    cli_in_process("predict", folder / "m", folder / "new.csv", "-o", folder / "p.csv", *flags)
    return pd.read_csv(folder / "p.csv", dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("ids"), np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "receipt_id": [f"{n:05}" for n in random.permutation(240)],
            "day": pd.date_range("2024-01-01", periods=120).strftime("%Y-%m-%d").repeat(2),
            "store": ["Ulm", "Graz"] * 120,
            "price": random.integers(-50, 50, 240) / 4,
        }
    )
    table.assign(sold=3 * table["price"] + 20 * (table["store"] == "Ulm")).to_csv(
        folder / "t.csv", index=False
    )
    cli_in_process("fit", folder / "t.csv", "--target", "sold", *FLAGS, "-o", folder / "m")
    return folder, table


def test_ids_series_and_times_are_copied_as_written(sales):
    folder, table = sales
    written = predicted(folder, table.assign(note="x"))
    assert list(written) == ["receipt_id", "day", "store", "sold"]
    assert written.iloc[:, :3].to_numpy().tolist() == table.iloc[:, :3].to_numpy().tolist()
    assert list(predicted(folder, table.iloc[:, 1:])) == ["day", "store", "sold"]


def test_keep_replaces_the_default(sales):
    assert list(predicted(*sales, "--keep", "price")) == ["price", "sold"]
    assert list(predicted(*sales, "--keep", "none")) == ["sold"]


def test_a_reason_shows_the_rows_own_value(sales):
    folder, table = sales
    table = table[:12].assign(price=table["price"][:12].mask(lambda price: price.index == 0))
    written = predicted(folder, table.rename(columns={"price": "Price"}), "--explain", 4)
    assert list(written)[4:7] == ["reason_1", "value_1", "effect_1"]
    for rank in range(1, 5):
        for at, (name, value) in written[[f"reason_{rank}", f"value_{rank}"]].iterrows():
            cell = table[name][at]
            wanted = "" if name == "receipt_id" or pd.isna(cell) else cell
            assert (float(value) if isinstance(wanted, float) else value) == wanted
