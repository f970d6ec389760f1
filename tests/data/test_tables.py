import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from timeboxml.data.tables.files import Dialect, read_table, write_table
from timeboxml.data.tables.roles import assign_roles
from timeboxml.data.tables.spelling import level_key, parse_number
from timeboxml.errors import InputError

CLEAN = "day,price,town,y\n2024-01-31,1234.5,Zürich,yes\n2024-02-01,,Bern,no\n2024-02-02,-0.25,Bern,no\n"


def read(tmp_path, content, name="t.csv", **dialect):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, Dialect(**dialect), ["y"])


def cells(table):
    return table.frame.reset_index(drop=True).astype(str).to_dict("list")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Sales, 2024\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        "Sales,,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "(0.25)").replace(",,", ",N/A,"),
        CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "1/2/2024"),
        CLEAN.replace("2024-01-31", "01/31/24").replace("2024-02-01", "02/01/24"),
        CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-01", '"February 1, 2024"'),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert cells(read(tmp_path, text)) == cells(read(tmp_path, CLEAN))


def test_the_clean_table_has_the_right_values(tmp_path):
    frame = read(tmp_path, CLEAN).frame
    assert frame.loc[2].tolist() == [pd.Timestamp("2024-01-31"), 1234.5, "Zürich", "yes"]
    assert frame["price"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_named_and_then_read(tmp_path, encoding):
    with pytest.raises(InputError, match="give --encoding"):
        read(tmp_path, CLEAN.encode(encoding))
    assert cells(read(tmp_path, CLEAN.encode(encoding), encoding=encoding)) == cells(
        read(tmp_path, CLEAN)
    )


@pytest.mark.parametrize(("name", "write"), [("t.xlsx", "to_excel"), ("t.parquet", "to_parquet")])
def test_binary_formats(tmp_path, name, write):
    clean = read(tmp_path, CLEAN)
    getattr(clean.frame, write)(tmp_path / name, index=False)
    assert cells(read_table(tmp_path / name, Dialect(), ["y"])) == cells(clean)


def test_a_gap_in_a_parquet_column_of_text_stays_a_gap(tmp_path):
    pd.DataFrame({"town": ["Bern", None, "Chur"], "y": 1}).to_parquet(tmp_path / "t.parquet")
    towns = read_table(tmp_path / "t.parquet", Dialect(), ["y"]).frame["town"]
    assert towns.fillna("gap").tolist() == ["Bern", "gap", "Chur"]


def test_arff(tmp_path):
    text = "% note\n@RELATION r\n@attribute 'a b' numeric\n@attribute t string\n@attribute y {1,2}\n@data\n1.5,'x, \\'y\\'',1\n?,z,2\n"
    frame = read(tmp_path, text, "t.arff").frame
    assert frame.loc[7].tolist() == [1.5, "x, 'y'", "1"]
    assert frame["a b"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("d,y\n01/02/2024,a\n03/04/2024,b\n", "line 2: '01/02/2024' .* --dates dmy"),
        ('n,y\n"1,234",a\n"2,345",b\n', "line 2: '1,234' .* --decimal"),
        ("a,b,y\n1,2,a\n1,b\n3,4,a\n", "line 3: 2 cells where the header has 3"),
        ('a,y\n1,a\n"2,b\n3,a\n', "line 3: .*quotation marks"),
        ("a,a,y\n1,2,a\n", "2 columns are named 'a'"),
        ("a,b,y\nx,1,2\nz,1,2\nTotal,2,4\n", "line 4: this 'Total' row"),
        ("a,y\n", "no rows follow"),
        ("", "holds no table"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_stray_word_among_numbers_is_reported(tmp_path):
    table = read(tmp_path, "n,y\n" + "".join(f"{n},a\n" for n in range(30)) + "ten,b\n")
    assert "line 32: 'ten'" in table.warnings[0]


def test_roles(tmp_path):
    rows = "".join(f"C{n},{n % 7},{('Yes', 'no', 'YES', 'Yes')[n % 4]}\n" for n in range(40))
    labelled = assign_roles(read(tmp_path, f"who,n,Y\n{rows}C99,1,\n"), "y", None, [])
    assert list(labelled.features) == ["n"]
    assert labelled.target.value_counts().to_dict() == {"Yes": 30, "no": 10}
    assert len(labelled.warnings) == 3


@given(st.integers(-(10**11), 10**11))
def test_both_decimal_marks_give_the_same_number(cents):
    text = f"{cents / 100:,.2f}"
    assert (
        parse_number(text, ".")
        == parse_number(text.translate(str.maketrans(",.", ".,")), ",")
        == cents / 100
    )


def test_one_category_however_it_is_typed():
    assert len({level_key(text) for text in ("Zürich", " ZU\u0308RICH", "\uff3aürich")}) == 1
    assert len({level_key(value) for value in (1, 1.0, "01", "1.0")}) == 1
    assert level_key("a") != level_key("A")


def test_written_text_never_starts_a_formula(tmp_path):
    write_table(tmp_path / "o.csv", pd.DataFrame({"=a": ["=1+1", "@x", "-1", "<=50K"], "n": -1.5}))
    assert (tmp_path / "o.csv").read_text().split() == [
        "'=a,n",
        "'=1+1,-1.5",
        "'@x,-1.5",
        "-1,-1.5",
        "<=50K,-1.5",
    ]
