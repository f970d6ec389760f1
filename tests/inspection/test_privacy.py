"""A model shows no value of fewer than five rows."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from timeboxml import AutoRegressor
from timeboxml.cli.main import main
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.inspection.profiles import Profile
from timeboxml.inspection.reference import reference_rows
from timeboxml.metrics.catalog import find_metric
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import fit_schema
from timeboxml.validation.problem import Problem

ROWS = 120


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return b"".join(map(archive.read, archive.namelist())).decode("latin-1")


def test_no_rare_word_is_in_the_file_the_dump_or_the_report(tmp_path):
    random, row = np.random.default_rng(0), np.arange(ROWS)
    table = pd.DataFrame(
        {
            "email": [f"secret{n // 4}@clinic.example" if n > 19 else "common" for n in row],
            "note": [f"refund to card secret{n // 4} on day {n}" for n in row],
            "tags": [f'["usual", "secret{n // 4}"]' for n in row],
            "age": [f"{random.uniform(18, 90):.2f}" if n > 3 else "ask secret" for n in row],
            "cost": random.normal(size=30)[row // 4] + random.normal(0, 0.1, ROWS),
        }
    )
    table.to_csv(csv := tmp_path / "t.csv", index=False)
    model, page = tmp_path / "m.timebox", tmp_path / "m.html"
    assert not main([*f"fit {csv} --target cost --max-trials 1 --cores 1 -o {model}".split()])
    assert not main(["report", str(model), "-o", str(page)])
    held, dump = unzipped(model.read_bytes()), pickle.dumps(AutoRegressor.load(model))
    dumped = dump.decode("latin-1") + unzipped(dump[dump.index(b"PK\x03\x04") :])
    for text in (held, dumped):
        assert all(word in text for word in ("common", "refund", "usual"))
    assert not any("secret" in text for text in (held, dumped, page.read_text()))


def test_rare_levels_keep_their_own_codes_in_any_spelling():
    frame = pd.DataFrame({"c": [f"Zürich {n // 2}" for n in range(ROWS)]})
    encoded = fit_schema(frame, Reading())
    assert len(np.unique(encoded.matrix)) == ROWS // 2 and "rich" not in repr(encoded.schema)
    again = encoded.schema.encode(frame.replace("Zürich ", "ZURICH_", regex=True), Reading())
    np.testing.assert_array_equal(again, encoded.matrix)


def test_trying_every_number_finds_mostly_false_ones():
    numbers = [f"0{n}" for n in range(0, 100_000, 5000)]
    schema = fit_schema(pd.DataFrame({"c": numbers * 2}), Reading()).schema
    guesses = pd.DataFrame({"c": [f"0{n}" for n in range(100_000)]})
    assert 35 < np.sum(schema.encode(guesses, Reading()) >= 0) < 100


@pytest.mark.parametrize(("effect", "stored"), [(0, 30), (3, 60)])
def test_levels_of_one_row_are_stored_only_if_levels_tell_the_target(effect, stored):
    random, level = np.random.default_rng(0), np.append(np.arange(90) // 3, 30 + np.arange(30))
    target = effect * random.normal(size=60)[level] + random.normal(size=ROWS)
    frame, reading = pd.DataFrame({"c": [f"p{n}" for n in level]}), Reading()
    assert len(fit_schema(frame, reading, target=target).schema.columns[0].rare) == stored
    assert not reading.warnings()


def test_a_text_without_a_common_word_is_its_length():
    frame = pd.DataFrame({"c": [f"a{n} b{n} c{n}" for n in range(30)]})
    np.testing.assert_allclose(fit_schema(frame, Reading()).matrix[0], [np.log1p(8)])


@given(st.integers(0, 100), st.integers(1, 400), st.sampled_from([np.array, sparse.csr_matrix]))
def test_no_summary_has_a_value_of_one_row(seed, rows, form):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    X[:, 1] *= random.random(rows) < 0.1
    X[random.random(rows) < 0.7, 2] = np.nan
    X[:, 3] = 1 + np.arange(rows) // 4
    target = Target(Task.REGRESSION, X[:, 0], 1)
    problem = Problem(form(X), target, (3,), find_metric("rmse", target))
    reference = reference_rows(problem, np.argsort(X[:, 0]), 32)
    assert reference.shape == (np.clip(rows // 10, 1, 32), 4)
    values = reference[:, :3].data if sparse.issparse(reference) else reference
    assert not np.isin(values, X[X != 0]).any()
    assert not np.isin(Profile.of(X[:, 0], False).marks, X).any()
    assert not len(Profile.of(X[:, 3], True).marks)


def test_an_earlier_profile_does_not_show_its_rare_levels():
    profile = Profile(True, np.array([7.0, 3.0]), np.array([50, 2, 0, 0]))
    assert profile.marks[profile.shown].tolist() == [7]
