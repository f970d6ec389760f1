import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import read_table

from timeboxml.data.tables.files import open_table
from timeboxml.data.tables.rows import read_rows
from timeboxml.errors import InputError
from timeboxml.fitting.frames import checked_table, encode_rows
from timeboxml.persistence.positional import as_one_matrix
from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import Request
from timeboxml.preprocessing.schema.numbers import parse_number
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import fit_schema

NAN = np.nan
KINDS = {
    "row": "ignore",
    "key": "ignore",
    "price": "number",
    "count": "number",
    "town": "category",
    "zip": "category",
    "paid": "boolean",
    "seen": "date",
    "at": "time",
    "note": "text",
    "tags": "tags",
}


def table(seed, rows=40):
    random = np.random.default_rng(seed)
    minutes = random.integers(0, 10**6, rows)
    frame = pd.DataFrame(
        {
            "row": range(rows),
            "key": [f"K{n}-{seed}" for n in random.permutation(rows)],
            "price": random.normal(0, 3000, rows).round(2),
            "count": random.integers(0, 5000, rows),
            "town": random.choice(["Zürich", "St. Gallen", "Bern; BE", 'the "Rock"'], rows),
            "zip": random.choice(["01067", "04109", "80331"], rows),
            "paid": random.random(rows) < 0.5,
            "seen": pd.Timestamp("2023-01-13") + pd.to_timedelta(minutes, "min"),
            "at": [dt.time(m // 60 % 24, m % 60) for m in minutes],
            "note": [
                f"order {n} was {random.choice(['fine', 'late'])}, they say" for n in range(rows)
            ],
            "tags": [["new", "on sale", "red"][: n % 4] for n in minutes],
        }
    )
    for name in ("price", "town", "seen"):
        frame[name] = frame[name].mask(random.random(rows) < 0.1)
    return frame


def spelt(frame, marks, date, time, truths):
    number = lambda value, form: format(value, form).translate(str.maketrans(",.", marks))  # noqa: E731
    return frame.assign(
        price=frame["price"].map(lambda value: number(value, ",.2f"), na_action="ignore"),
        count=frame["count"].map(lambda value: number(value, ",")),
        paid=frame["paid"].map(dict(zip((True, False), truths))),
        seen=frame["seen"].dt.strftime(f"{date} {time}"),
        at=[value.strftime(time) for value in frame["at"]],
    )


FILES = {
    "plain.csv": lambda f, path: f.to_csv(path, index=False),
    "r.tsv": lambda f, path: f.to_csv(path, index=False, sep="\t", na_rep="NA"),
    "us.csv": lambda f, path: spelt(f, ",.", "%m/%d/%Y", "%I:%M %p", "YN").to_csv(
        path, index=False
    ),
    "de.csv": lambda f, path: spelt(f, ".,", "%d.%m.%Y", "%H:%M", ("WAHR", "FALSCH")).to_csv(
        path, index=False, sep=";"
    ),
    "fr.csv": lambda f, path: spelt(f, "\xa0,", "%d/%m/%y", "%H:%M:%S", ("oui", "non")).to_csv(
        path, index=False, sep=";"
    ),
    "t.xlsx": lambda f, path: f.to_excel(path, index=False),
    "t.parquet": lambda f, path: f.to_parquet(path),
}
FRAMES = {
    "nullable": lambda f: f.convert_dtypes(),
    "objects": lambda f: f.astype(object),
    "strings": lambda f: f.astype(str).mask(f.isna()),
    "arrow dtypes": lambda f: pa.table(f).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": pa.table,
    "polars": lambda f: pl.from_arrow(pa.table(f)),
}


def prepared(table):
    found = prepare(checked_table(table), np.arange(len(table)) % 2, Request(time_order=False))
    return found.inputs, as_one_matrix(found.problem.table)


def meaning(schema):
    return schema.describe()[["kind", "unit", "levels", "reason"]].to_dict("index")


@pytest.mark.filterwarnings("ignore:.*looks like an id")
@settings(max_examples=4)
@given(st.integers(0, 10**6), st.lists(st.integers(0, 39), min_size=2, max_size=6))
def test_one_schema_and_one_matrix_from_every_source(tmp_path_factory, seed, some):
    frame, folder = table(seed), tmp_path_factory.getbasetemp()
    inputs, matrix = prepared(frame)
    assert inputs.schema.describe()["kind"].to_dict() == KINDS
    subsets = [some, some[:1], list(range(40))]
    for name, make in FRAMES.items():
        own, encoded = prepared(make(frame))
        assert meaning(own.schema) == meaning(inputs.schema), name
        np.testing.assert_array_equal(encoded, matrix, name)
        for rows in subsets:
            np.testing.assert_array_equal(
                as_one_matrix(encode_rows(own, make(frame.iloc[rows, ::-1]), "")),
                matrix[rows],
                name,
            )
    for name, write in FILES.items():
        write(frame.assign(y=np.arange(40) % 2), path := folder / name)
        own = (read := read_table(path, "--target", "y", "--time-order", "none")).inputs
        assert meaning(own.schema) == meaning(inputs.schema), name
        np.testing.assert_array_equal(as_one_matrix(read.problem.table), matrix, name)
        # The whole file also goes through a schema that was fitted to other spellings.
        for schema, rows in [
            *((own.schema, rows) for rows in subsets),
            (inputs.schema, subsets[-1]),
        ]:
            write(frame.iloc[rows], path)
            with open_table(path, list(KINDS)) as reader:
                encoded = schema.encode(read_rows(reader), Reading(path))
            np.testing.assert_array_equal(as_one_matrix(encoded), matrix[rows], name)


def fitted(values, kind=None, **options):
    reading = Reading(**options)
    encoded = fit_schema(pd.DataFrame({"c": values}), reading, kind and {"c": kind})
    return encoded.schema, encoded.matrix, reading.warnings()


def replayed(schema, values, **options):
    reading = Reading(**options)
    return schema.encode(pd.DataFrame({"c": values}), reading), reading.warnings()


@pytest.mark.parametrize(
    ("values", "kind", "first_column"),
    [
        (["12.5", " 3 ", "1e3", "N/A", "-"], "number", [12.5, 3, 1000, NAN, NAN]),
        ([Decimal("1.234"), None, 2], "number", [1.234, NAN, 2]),
        (["12,5 kg", "1.200 KG", "3"], "number", [12.5, 1200, 3]),
        (["1 year", "2 years", "6 months"], "number", [1, 2, 0.5]),
        (["$1.5K", "$2M", "$950", "$3k", "40"], "number", [1500, 2e6, 950, 3000, 40]),
        (["Feb-00", "3/2000"], "date", [31, 60]),
        (["7%", "12.5 %"], "number", [0.07, 0.125]),
        (
            ["($1,200.50)", "$(3)", "-$4", "5-", "USD 6", "\u22127"],
            "number",
            [-1200.5, -3, -4, -5, 6, -7],
        ),
        (["1", "2", "3", "<1", "1000+"], "number", [1, 2, 3, 0.999, 1001]),
        (["<=50K", ">50K"], "category", [0, 1]),
        (["Yes", "n", "TRUE", "0", None], "boolean", [1, 0, 1, 0, NAN]),
        (["F", "N", "F"], "category", [0, 1, 0]),
        (["yes", "no", "unknown"], "category", [2, 0, 1]),
        (["EU", "NA", ""], "category", [0, 1, NAN]),
        (["a", "A", "Bern", "bern.", " \uff22ERN"], "category", [1, 0, 2, 2, 2]),
        (
            ["8:30", "12:05 am", "5pm", "17h45", "25:00:01"],
            "time",
            [30600, 300, 61200, 63900, 90001],
        ),
        (pd.to_timedelta(["1 day 1s"]).astype(str), "time", [86401]),
        (
            ["2 Jan 2000", "January 3, 2000", "2000-02", "2000年1月5日", "9999-12-31"],
            "date",
            [1, 2, 31, 4, 2921939],
        ),
        (pd.period_range("2000-01", periods=2, freq="M"), "date", [0, 31]),
        ([["a", "b"], ("b",), {"a"}, np.array(["a"]), None], "tags", [1, 0, 1, 1, 0]),
        (["['ab' 'b']", "{b,c}", '["AB"]'], "tags", [1, 0, 1]),
        ([{"floor": 3, "view": "sea"}, {"floor": 5}], "tags", [3, 5]),
        ([[0.5, 1.0], [0.25, 2.0]], "tags", [0.5, 0.25]),
        (["a", "b", "c", "a|b", "b|a", "a|c", "c|b", "a|b|c"], "tags", [1, 0, 0, 1, 1, 1, 0, 1]),
    ],
)
def test_meanings(values, kind, first_column):
    schema, matrix, warnings = fitted(values * 5 if kind == "tags" else values)  # No rare tags.
    assert (schema.columns[0].kind, warnings) == (kind, [])
    np.testing.assert_allclose(matrix[: len(values), 0], first_column)


@given(st.integers(-(10**11), 10**11))
def test_both_decimal_marks_give_the_same_number(cents):
    text = f"{cents / 100:,.2f}"
    assert (
        parse_number(text, ".")
        == parse_number(text.translate(str.maketrans(",.", ".,")), ",")
        == cents / 100
    )


@settings(max_examples=150)
@given(st.lists(st.text("012.,-/:e %$()[]'<aé", max_size=8), min_size=1, max_size=5))
def test_any_text_is_typed_and_replayed_alike(values):
    schema, matrix, _ = fitted(values)
    np.testing.assert_array_equal(replayed(pickle.loads(pickle.dumps(schema)), values)[0], matrix)


def test_the_hour_is_local_and_the_same_moment_in_utc_is_the_same():
    local = pd.Series(pd.to_datetime(["2024-01-15 08:30", "2024-07-15 08:30"])).dt.tz_localize(
        "Europe/Berlin"
    )
    schema, matrix, _ = fitted(local)
    assert matrix[:, -1].tolist() == [8.5, 8.5]
    for other in (
        local.dt.tz_convert("UTC"),
        local.dt.tz_convert("Asia/Tokyo").astype(str),
        local.dt.tz_localize(None),
    ):
        np.testing.assert_array_equal(replayed(schema, other)[0], matrix)
    winter = fitted(local[:1].astype(str))[0]
    assert replayed(winter, [str(local[1]), "2024-01-15T07:30Z"])[0][:, -1].tolist() == [8.5, 8.5]


@pytest.mark.parametrize(
    ("fit_on", "usual", "other"),
    [
        (["F", "M"], ["F", "M"], ["f", " m"]),
        (["true", "false"], ["true", "false"], [1, 0]),
        ([0, 1], [1, 0], ["yes", "FALSE"]),
        (["Zürich", "new york"], ["Zürich", "new york"], ["ZURICH", "New_York"]),
        (["01", "02"], ["01", "02"], [1, 2.0]),
        (["1.5", "2,000.5"], ["1.5", "1,234"], ["1,5", "1.234"]),
        (["2024-01-31"], ["2024-02-01 12:00"], [45323.5]),
        (["5%", "50%"], ["7%"], [0.07]),
        (["31/01/2024"], ["01/02/2024"], [dt.date(2024, 2, 1)]),
    ],
)
def test_another_spelling_is_the_same_value(fit_on, usual, other):
    schema = fitted(fit_on)[0]
    matrix, warnings = replayed(schema, other)
    assert not warnings
    np.testing.assert_array_equal(matrix, replayed(schema, usual)[0])


@pytest.mark.parametrize(
    ("fit_on", "new", "message"),
    [
        (
            ["F", "M"],
            ["Female", "M"],
            "'Female' in the column 'c' was absent or very rare in the training rows",
        ),
        (["1 kg", "2 kg"], ["3 cm"], "'3 cm' in the column 'c' is not a number in kg"),
        (["5%", "50%"], ["20", "30"], "'20' in the column 'c' is far from the fitted values"),
        (["a", "b"], [None] * 20, "'c' is empty"),
        (["13/01/2024"], ["01/13/2024"], "'c' is read as mdy"),
    ],
)
def test_what_predict_cannot_use_is_named(fit_on, new, message):
    assert message in replayed(fitted(fit_on)[0], new)[1][0]


def test_a_column_that_is_mostly_unreadable_is_refused_unless_fit_saw_as_much():
    values = [*map(str, range(30)), *["not taken"] * 70]
    schema, _, warnings = fitted(values)
    assert "'not taken'" in warnings[0] and "70 of its 100" in replayed(schema, values)[1][0]
    with pytest.raises(InputError, match="'ten' in the column 'c' is not a number"):
        replayed(schema, ["ten"] * 5)


@pytest.mark.parametrize(
    ("values", "flag", "kind", "first"),
    [(["1,234"], "--decimal ,", "number ,", 1.234), (["02/01/2000"], "--dates dmy", "date dmy", 1)],
)
def test_what_is_ambiguous_is_asked_about(tmp_path, values, flag, kind, first):
    with pytest.raises(InputError, match=flag):
        fitted(values, path=tmp_path)
    with pytest.raises(InputError, match=f"column_types set to .*{kind!r}"):
        fitted(values)
    schema, matrix, warnings = fitted(values, kind)
    assert (matrix[0, 0], replayed(schema, values)[0][0, 0], warnings) == (first, first, [])
    with pytest.raises(InputError, match=flag):
        replayed(fitted([1.5 if "," in kind else dt.date.today()])[0], values, path=tmp_path)


def test_mixed_units_are_not_added_up():
    values = [f"{n % 30} {'kg' if n % 4 else 'pcs'}" for n in range(200)]
    schema, _, warnings = fitted(values)
    assert schema.columns[0].kind == "category" and "several units" in warnings[0]


def test_text_without_spaces_has_words():
    random = np.random.default_rng(0)
    values = [
        "".join(random.choice(["今天", "商品", "满意", "失望", "包装"], 6)) for _ in range(60)
    ]
    assert "满意" in fitted(values)[0].columns[0].vocabulary


def test_when_time_is_up_the_rows_are_spread_over_the_table():
    frame = pd.DataFrame(
        {"n": np.arange(4000) * 2.0, "note": [f"this is note {n}" for n in range(4000)]}
    )
    encoded = fit_schema(frame, reading := Reading(), deadline=0)
    assert "250 of 4,000 rows are used" in reading.warnings()[0]
    assert encoded.rows[0] < 100 and encoded.rows[-1] > 3900
    np.testing.assert_array_equal(
        encoded.matrix, encoded.schema.encode(frame.iloc[encoded.rows], reading)
    )


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1, np.float32), (1e9, np.float64), (1e-9, np.float64)]
)
def test_a_large_matrix_is_narrowed_only_where_the_models_would(scale, dtype):
    frame = pd.DataFrame(np.random.default_rng(0).random((100_000, 10)))
    frame[3] *= scale
    assert prepared(frame)[1].dtype == dtype
