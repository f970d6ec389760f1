"""The reports of models and tournaments: what they say, and that a browser shows them."""

import copy
import html
import json
import re
import subprocess
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from facilities import BROWSER, needs_browser
from scipy import sparse
from shop_tables import CONFIRMED, shop
from sklearn.metrics import confusion_matrix
from support import write_files, write_tiny

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore")
QUICK = {"max_trials": 1, "n_jobs": 1, "cv": 2}
RANDOM, ROWS = np.random.default_rng(0), 900
TOWNS = ["WA 98117", "New York", "<b>SMS Sent"]
X = pd.DataFrame(
    {
        "id": [f"C{n:05}" for n in range(ROWS)],
        "age": RANDOM.normal(size=ROWS),
        "town": RANDOM.choice(TOWNS, ROWS),
        "member": RANDOM.choice(["Yes", "No"], ROWS),
        "gaps": np.where(np.arange(ROWS) % 4, RANDOM.normal(size=ROWS), np.nan),
    }
)
IN_NEW_YORK = (X["town"] == "New York").to_numpy()
NOISE = RANDOM.normal(size=ROWS) * np.where(IN_NEW_YORK, 600, 60)
PRICE = (9000 + 1000 * X["age"] + 900 * IN_NEW_YORK + 700 * (X["member"] == "Yes")) + NOISE
STROKE = (X["age"] + RANDOM.logistic(size=ROWS) * 0.7 > 2.3).map({True: "Ill", False: "Well"})


def fitted(model, *data, **more):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(*data, **more)


@pytest.fixture(scope="module")
def price():
    return fitted(AutoRegressor(**QUICK), X, PRICE.rename("price"))


@pytest.fixture(scope="module")
def rare():
    return fitted(AutoClassifier(**QUICK), X, STROKE.rename("stroke"))


@pytest.fixture(scope="module")
def forecast():
    day = np.arange(140)
    table = pd.DataFrame({"day": pd.Timestamp("2024") + pd.to_timedelta(day, "D")})
    sales = pd.Series(100 + day + 30.0 * (day % 7) + NOISE[:140] / 300, name="sales")
    return fitted(AutoRegressor(max_trials=3, n_jobs=1, time_order="day"), table, sales)


@pytest.fixture(scope="module")
def related():
    rows, spend, tables = shop(30)
    tables["orders"]["status"] = np.random.default_rng(0).choice(["SMS Sent", "Paid", "Lost"], 750)
    tables["customers"]["region"] = tables["customers"]["region"].str.title()
    sent = rows.merge(tables["orders"].query("status == 'SMS Sent'"), how="left")
    sent = (sent["placed"] < sent["cutoff"]).groupby([sent["cutoff"], sent["customer_id"]]).sum()
    spend += 50 * sent.to_numpy()
    model = AutoRegressor(max_trials=1, n_jobs=1, **CONFIRMED)
    return fitted(model, rows, spend, tables=tables), rows, tables


@pytest.fixture(scope="module")
def tournament(tmp_path_factory):
    """Handed-in predictions, for a set that is scored by AUC and for one scored by accuracy."""
    folder, truth = tmp_path_factory.mktemp("tournament"), np.arange(200) % 4 == 0
    scores = (0.25 * truth + 0.75 * np.random.default_rng(0).random(200)).round(3)

    def lines(values):
        return "".join(f"{value:g}\n" for value in values * 1.0)

    for name, metric in (("churn", "auc"), ("spam", "acc")):
        info = f"task = 'binary.classification'\nmetric = '{metric}_metric'\ntime_budget = 60\n"
        write_tiny(folder, name, test_data="1 1\n" * 200, public_info=info)
        write_files(folder, {f"reference/{name}_test.solution": lines(truth)})
        for entrant, answers in (("ada", scores), ("ben", scores > 0.5)):
            write_files(folder, {f"{entrant}/{name}_test.predict": lines(answers)})
    entrants = [f"{name}={folder / name}" for name in ("ada", "ben")]
    assert not main(["tournament", str(folder), *entrants, "--no-isolation", "-o", f"{folder}/out"])
    return folder / "out"


def texts(page):
    return [html.unescape(text.strip()) for text in re.split("<[^>]*>", page) if text.strip()]


def table(page, caption):
    """Return the rows of the table that follows a caption, as lists of texts."""
    body = page[page.index(f">{caption}") :].partition("</table>")[0]
    return [texts(row) for row in body.split("<tr>")[2:]]


def test_the_verdict_gives_the_error_in_the_targets_unit_and_the_baselines(price):
    page = price.report()
    own, guess = abs(price.oof_predictions_ - PRICE).mean(), abs(PRICE - PRICE.median()).mean()
    assert f"it is off by {own:.0f} on average" in str(page)
    assert f"{1 - own / guess:.0%} less than that of always guessing the median" in str(page)
    shown = texts(page.html)
    order = [str(page), "The data", "The errors", "Where the model is worst"]
    order += ["The columns that matter", "How the model was found"]
    assert sorted(order, key=shown.index) == order
    assert "<details><summary><h2>How the model was found" in page.html
    assert table(page.html, "Missing values") == [["gaps", "25%"]]
    assert table(page.html, "Columns left out")[0][0] == "id"
    assert "Actual against predicted" in shown


def test_the_noisy_segment_is_among_the_worst(price):
    errors = abs(price.oof_predictions_ - PRICE)[IN_NEW_YORK]
    worst = [row[:3] for row in table(price.report().html, "Largest errors")]
    assert ["town is New York", str(len(errors)), f"{errors.mean():.0f}"] in worst


def test_levels_keep_their_spelling_and_the_plots_share_a_scale(price):
    assert set(price.partial_dependence_["town"].index) == set(TOWNS)
    assert set(price.partial_dependence_["member"].index) == {"Yes", "No"}
    assert set(price.schema_.loc["town", "levels"]) == set(TOWNS)
    page = price.report().html
    plots = [part.partition("</svg>")[0] for part in page.split("prediction moves with ")[1:]]
    assert [texts(plot)[0] for plot in plots] == ["age", "town", "member"]  # "gaps" is flat.
    assert set(TOWNS) <= set(texts(plots[1])) and "<b>" not in page
    scales = {tuple(text for text in texts(plot) if ",000" in text) for plot in plots}
    assert len(scales) == 1 and len(scales.pop()) > 1


def test_the_levels_of_related_tables_keep_their_spelling(related):
    model, rows, tables = related
    page, flat = model.report().html, model.transform(rows, tables=tables)
    assert "status is SMS Sent" in " ".join(texts(page))
    assert "sms sent" not in page
    assert set(flat["customers.region"]) == {"North", "South"}
    assert model.schema_.loc["customers.region", "levels"] == ("North", "South")
    lowered = {**tables, "orders": tables["orders"].replace("SMS Sent", "sms sent")}
    np.testing.assert_array_equal(model.predict(rows, tables=lowered), model.predict(flat))


@pytest.mark.parametrize("assigned", [None, 0.3, 1.0])
def test_the_confusion_matrix_is_at_the_threshold_in_use(rare, assigned):
    model = copy.copy(rare)
    model.threshold_ = assigned or rare.threshold_
    page, flagged = model.report(), rare.oof_predictions_[:, 0] > model.threshold_
    assert f"at its threshold of {model.threshold_:.3g}" in str(page)
    rows = table(page.html, "Confusion matrix")
    shown = [[int(cell) for cell in row[1:]] for row in rows]
    expected = confusion_matrix(STROKE == "Ill", flagged, labels=[True, False])
    np.testing.assert_allclose(shown, expected, atol=5 if assigned else 0)
    assert rows[0][0] == "Actually Ill"
    assert ("finds none of these cases" in str(page)) == (assigned == 1)
    for threshold, _, recall, _, lift in table(page.html, "What other thresholds"):
        if "in use" not in threshold:
            over = rare.oof_predictions_[:, 0] > float(threshold)
            hits = (STROKE == "Ill").to_numpy()
            assert float(recall[:-1]) == pytest.approx(100 * over[hits].mean(), abs=0.51)
            assert float(lift) == pytest.approx(hits[over].mean() / hits.mean(), abs=0.051)


def test_python_and_the_command_give_the_same_page(rare, forecast, tmp_path):
    for model in (rare, forecast):
        model.save(tmp_path / "m.timebox")
        assert not main(["report", str(tmp_path / "m.timebox")])
        model.report().save(tmp_path / "own.html")
        assert (tmp_path / "own.html").read_bytes() == (tmp_path / "m.html").read_bytes()
    with pytest.raises(InputError, match="needs no rows"):
        rare.report(X)


def test_a_forecast_is_compared_with_repeating_the_last_season(forecast):
    page = forecast.report()
    assert "less than that of repeating the value of a week earlier" in str(page)
    assert "Forecast of sales" in texts(page.html)


def test_a_model_without_the_summaries_still_has_a_verdict(rare):
    model = copy.copy(rare)
    model.result_ = replace(rare.result_, findings=None, threshold_curves=())
    page = model.report()
    assert f"Its AUC is {rare.validation_score_:.4f}" in str(page) and "refit it" in page.html


def test_a_few_rows_get_a_verdict_but_no_quantiles_that_would_give_one_away():
    page = fitted(AutoRegressor(**QUICK), X[["age"]][:13], PRICE[:13].rename("price")).report()
    assert "predicts “price”." in str(page) and "Spread of" not in page.html


@pytest.mark.parametrize("gaps", [0, 100])
def test_each_of_several_weighted_targets_has_its_own_error(gaps):
    targets = pd.DataFrame({"price": PRICE, "tiny": X["age"] / 1000 + NOISE / 1e6})[:300]
    targets.iloc[:gaps, 1], weights = np.nan, np.where(IN_NEW_YORK, 5.0, 1.0)[:300]
    model = fitted(AutoRegressor(**QUICK), X[:300], targets, sample_weight=weights)
    page, errors = model.report().html, abs(model.oof_predictions_ - targets)
    for (name, shown, *_), skipped in zip(table(page, "Errors in the target"), (0, gaps)):
        expected = np.average(errors[name][skipped:], weights=weights[skipped:])
        assert float(shown) == pytest.approx(expected, rel=0.01)
        assert f"Actual against predicted: {name}" in page


@pytest.mark.parametrize("classes", [3, 15])
def test_many_classes_are_compared_with_the_commonest(classes):
    labels = pd.qcut(PRICE[:300], classes, labels=False).to_numpy()
    model = fitted(AutoClassifier(**QUICK), X[:300], labels)
    right = ((model.oof_predictions_ / model.threshold_).argmax(axis=1) == labels).mean()
    page = model.report()
    assert f"right in {right:.0%} of rows" in str(page)
    assert ("Confusion matrix" if classes == 3 else "Commonest mistakes") in texts(page.html)


def test_labels_of_a_sparse_matrix_are_counted_one_by_one():
    values = X[["age", "gaps"]].to_numpy()[:200]
    model = fitted(AutoClassifier(**QUICK), sparse.csr_matrix(values), (values > 0).astype(int))
    page = model.report().html
    counts = {row[0]: int(row[1]) for row in table(page, "By class")}
    assert [counts["0"], counts["1"]] == (values > 0).sum(axis=0).tolist()
    assert table(page, "Missing values") == [["column 2", "25%"]]


def test_a_model_of_a_high_quantile_is_judged_by_its_own_metric():
    y = X["age"] + np.random.default_rng(1).normal(size=ROWS)
    said = str(fitted(AutoRegressor(metric="pinball:0.9", **QUICK), X[["age"]], y).report())
    assert "more than that of always guessing the median" in said
    assert "by the pinball loss at quantile 0.9, for which it was fitted, it beats any" in said


def test_the_fits_warnings_are_shown_without_the_values_of_single_rows(tmp_path):
    rows = X[:200].assign(price=PRICE.round(2), copy=PRICE.round(2)).astype({"age": object})
    rows.loc[7, ["age", "price"]] = "ask Dr Secret", 987654321
    rows.to_csv(path := tmp_path / "t.csv", index=False)
    line = ["fit", str(path), "--target", "price", "--max-trials", "1", "--cores", "1", "--cv", "2"]
    assert not main([*line, "-o", str(tmp_path / "m")])
    model = AutoRegressor.load(tmp_path / "m")
    said, kept = str(model.report()), " ".join(model.result_.findings.warnings)
    assert "line 9: [hidden] in the column 'age' is not a number" in said
    assert "ine 9 makes up 99% of the variance of 'price'" in said
    assert "'copy' alone gives the target away" in said
    assert not any(secret in kept for secret in ("Secret", "987", tmp_path.name))


def test_the_leaderboard_has_a_baseline_intervals_and_a_remark_on_labels(tournament):
    page = (tournament / "leaderboard.html").read_text("utf-8")
    assert "<h1>Leaderboard: churn and spam</h1>" in page
    ada, _, baseline = table(page, "By final score")
    # Three rows in four are negative, and an accuracy of 0.75 is rescaled to 0.5.
    assert baseline == ["Baseline", "0.0000", "0.5000"]
    matches = json.loads((tournament / "tournament.json").read_text("utf-8"))["matches"]
    low, high = np.quantile(matches[0]["resampled_score"], [0.05, 0.95])
    assert ada[1:4] == ["ada", f"{matches[0]['score']:.4f}", f"{low:.3f} to {high:.3f}"]
    [(entrant, remark)] = table(page, "Remarks")
    assert entrant == "ben" and remark.startswith("churn: labels were handed in")


#: A notebook's page, which measures each report at the width of a desk and of a telephone.
NOTEBOOK = """<!doctype html><meta charset="utf-8"><h1>Notebook</h1>{}<pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify({{
  margin: getComputedStyle(document.body).marginTop,
  pages: [...document.querySelectorAll("iframe")].flatMap(frame => [1200, 360].map(width => {{
    const page = frame.contentDocument, root = page.documentElement;
    frame.style.width = width + "px";
    page.querySelectorAll("details").forEach(part => part.open = true);
    return {{
      title: page.title,
      overflow: root.scrollWidth - root.clientWidth,
      figures: [...page.querySelectorAll("svg")].map(one => one.getBoundingClientRect().height),
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    }};
  }})),
}});
</script>"""


@needs_browser
def test_a_browser_shows_the_pages_without_an_error_or_a_request(
    rare, price, forecast, related, tournament, tmp_path
):
    pages = [model.report() for model in (rare, price, forecast, related[0])]
    pages.append(replace(pages[0], html=(tournament / "leaderboard.html").read_text("utf-8")))
    # This one shows that a request would be noticed: the page's policy refuses it, and says so.
    pages.append(replace(pages[1], html=pages[1].html.replace("<h1>", '<img src="planted"><h1>')))
    frames = [
        p._repr_html_().replace(" sandbox ", ' sandbox="allow-same-origin" ', 1) for p in pages
    ]
    frames[-1] = frames[-1].replace("planted", (tmp_path / "planted.png").as_uri())
    (notebook := tmp_path / "notebook.html").write_text(NOTEBOOK.format("".join(frames)), "utf-8")
    options = [
        *("--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={tmp_path / 'user'}"),
        "--no-sandbox",  # It cannot start as root, or in most containers, with one.
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *("--enable-logging=stderr", "--dump-dom", notebook.as_uri()),
    ]
    done = subprocess.run(
        [BROWSER, *options], capture_output=True, encoding="utf-8", check=True, timeout=120
    )
    messages = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
    assert messages and all("planted.png" in line for line in messages), messages
    measured = json.loads(html.unescape(re.findall("<pre>(.+?)</pre>", done.stdout)[-1]))
    assert measured["margin"] == "8px"  # The browser's own, so no page has restyled the notebook.
    assert len(measured["pages"]) == 12
    for page in measured["pages"][:10]:
        assert page["title"] and not page["overflow"] and not page["fetched"], page
        assert min(page["figures"]) > 60, page
