"""The docstrings' examples run, the API reference is current, and no link is broken."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest

import timeboxml

ROOT = Path(__file__).resolve().parents[1]
ESTIMATORS = [timeboxml.AutoClassifier, timeboxml.AutoRegressor, timeboxml.Entry]


@pytest.mark.parametrize("public", ESTIMATORS)
def test_the_example_runs(public):
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


@pytest.mark.parametrize("public", ESTIMATORS)
def test_every_parameter_is_described(public):
    described = re.findall(r"^(\w+) : ", inspect.getdoc(public), flags=re.M)
    wanted = list(inspect.signature(public).parameters)
    assert described[: len(wanted)] == wanted


def test_the_api_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "api.py"))["page"]()
    assert written == (ROOT / "docs" / "api.md").read_text("utf-8"), "run python docs/api.py"


def test_the_manual_stays_short():
    pages = [ROOT / "README.md", *set(ROOT.glob("docs/*.md")) - {ROOT / "docs" / "api.md"}]
    assert sum(len(page.read_text("utf-8").split()) for page in pages) <= 18_000


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = (page.parent / path if path else page).resolve()
        if target.is_relative_to(ROOT / "timeboxml"):  # The tests also run beside a mere wheel.
            target = Path(timeboxml.__file__).parents[1] / target.relative_to(ROOT)
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.+)", target.read_text("utf-8"), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
