"""The hand-written gradients, and what the Gaussian process and the network are for."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from support import toy, toy_problem

from timeboxml.engine.fold_job import FoldRequest, fit_fold
from timeboxml.models.adam import Adam
from timeboxml.models.backpropagation import Backpropagation
from timeboxml.models.gaussian_process import GAUSSIAN_PROCESS
from timeboxml.models.kernel_inputs import AxesInTraining
from timeboxml.models.kernel_learning import LeftOutError, _gradients, deviance
from timeboxml.models.network import NETWORK, _network
from timeboxml.models.soap import Soap
from timeboxml.search.proposer import Candidate
from timeboxml.validation.splits import folds

PROCESS = {"steps": 60, "batch": 100, "stiffness": 1, "noise": 1, "neighbours": 30}


def error_of(family, settings, X, y):
    problem = toy_problem(X.astype(np.float32), y)
    split = folds(problem, 3)[0]
    prediction = fit_fold(
        problem, FoldRequest(family, Candidate.of(family.name, settings), split)
    ).prediction
    return (prediction[:, 0] - y[split.score]).std() / y.std()


def test_the_likelihoods_gradients_equal_its_finite_differences():
    points, truth, weights = toy(12, 2)[0], toy(12, 2, seed=1)[0], np.linspace(0.5, 2, 12)

    def loss(flat):
        where = flat[2:].reshape(points.shape)
        system = np.exp(-(cdist(where, where) ** flat[0])) + np.diag(flat[1] / weights)
        amplitude = (np.linalg.solve(system, truth) * truth).mean()
        return 12 * np.log(amplitude) + np.linalg.slogdet(system)[1]

    by_point, by_power, by_ridge = _gradients(points, truth, weights, 1.5, 0.2, deviance)
    expected = approx_fprime(np.r_[1.5, 0.2, points.ravel()], loss, 1e-7)
    assert np.r_[by_power, by_ridge, by_point.ravel()] == pytest.approx(expected, abs=1e-4)


def test_the_left_out_errors_gradients_equal_those_of_really_leaving_each_row_out():
    points, truth, weights = toy(12, 2)[0], toy(12, 2, seed=1)[0], np.linspace(0.5, 2, 12)

    def loss(flat):
        where = flat[2:].reshape(points.shape)
        system = np.exp(-(cdist(where, where) ** flat[0])) + np.diag(flat[1] / weights)
        errors = [
            truth[row] - system[row, rest] @ np.linalg.solve(system[rest][:, rest], truth[rest])
            for row, rest in enumerate(~np.eye(12, dtype=bool))
        ]
        return 12 * np.log(weights * np.linspace(2, 0, 12) @ np.square(errors).sum(axis=1))

    by_point, by_power, by_ridge = _gradients(points, truth, weights, 1.5, 0.2, LeftOutError())
    expected = approx_fprime(np.r_[1.5, 0.2, points.ravel()], loss, 1e-7)
    assert np.r_[by_power, by_ridge, by_point.ravel()] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("settings", [{}, {"mixes": True, "pieces": 4, "units": 5}])
def test_the_axes_gradients_equal_the_finite_differences_of_the_saved_axes(settings):
    X, pulls, random = toy(20, 3)[0], toy(20, 3, seed=1)[0], np.random.default_rng(0)
    trained = AxesInTraining(X, {**GAUSSIAN_PROCESS.defaults, **settings}, random)
    start = trained.adam.flat + random.normal(0, 0.3, len(trained.adam.flat))

    def loss(flat):
        trained.adam.flat[:] = flat
        return (trained.axes().transform(X) * pulls).sum()

    expected = trained.adam.named(approx_fprime(start, loss, 1e-7))
    assert loss(start) == pytest.approx((trained.points(X) * pulls).sum())
    trained.compute_gradients(pulls, 0)
    for name, gradients in expected.items():
        assert trained.adam.gradients[name] == pytest.approx(gradients, abs=1e-4), name


def test_a_hidden_layer_stops_before_it_learns_the_noise_of_few_rows():
    X = toy(240, 8)[0]
    y = X[:, 0] + X[:, 0].std() * np.random.default_rng(5).normal(size=len(X))
    deep = {"steps": 1500, "batch": 80, "mixes": True, "left_out": True, "units": 48}
    settings = {**PROCESS, **deep, "stiffness": 10, "view": "scaled"}
    assert error_of(GAUSSIAN_PROCESS, settings, X, y) < 0.95 * error_of(
        GAUSSIAN_PROCESS, {**settings, "rounds": 1500}, X, y
    )


def test_piecewise_linear_features_learn_a_wave_that_quickens():
    X = np.random.default_rng(0).uniform(size=(600, 2))
    y = np.sin(25 * X[:, 0] ** 6) + np.sin(25 * X[:, 1] ** 6)
    settings = {**PROCESS, "steps": 200, "batch": 60, "left_out": True, "view": "scaled"}
    plain, warped = (error_of(GAUSSIAN_PROCESS, {**settings, "pieces": n}, X, y) for n in (0, 8))
    assert warped < 0.8 * plain


@pytest.mark.parametrize("gated", [0, 1, 2])
def test_the_networks_gradients_equal_the_finite_differences_of_the_saved_model(gated):
    X, truth = toy(20, 3)[0].astype(np.float32), toy(20, 2, seed=1)[0].astype(np.float32)
    trained = Backpropagation(
        [3, 5, 4, 2],
        np.array([0, 2]),
        {**NETWORK.defaults, "frequency": 1, "gated": gated},
        np.ones(2),
        np.random.default_rng(0),
    )
    trained.adam.values["gains"][:] = 0.5, 1, 2
    trained.compute_gradients(X, truth, np.full(20, 1 / 20, np.float32), None, 0)
    expected = approx_fprime(
        trained.adam.flat.astype(float),
        lambda flat: np.square(_network(trained, flat).predict(X) - truth).sum() / 40,
        1e-7,
    )
    for name, gradients in trained.adam.named(expected).items():
        assert trained.adam.gradients[name] == pytest.approx(gradients, abs=1e-4), name


@pytest.mark.parametrize("exact_rows", [0, 1000], ids=["local", "exact"])
def test_learned_lengths_ignore_the_columns_that_do_not_matter(exact_rows):
    X = toy(450, 10)[0]
    y, settings = np.sin(3 * X[:, 0]) + X[:, 1], {**PROCESS, "exact_rows": exact_rows}
    assert error_of(GAUSSIAN_PROCESS, settings, X, y) < 0.15
    assert error_of(GAUSSIAN_PROCESS, {**settings, "steps": 1}, X, y) > 0.4


def test_single_precision_solves_as_double_does(monkeypatch):
    X = toy(300)[0]
    y, settings = X[:, 0] * X[:, 1] + toy(300, seed=1)[0][:, 0], {**PROCESS, "exact_rows": 1000}
    double = error_of(GAUSSIAN_PROCESS, settings, X, y)
    monkeypatch.setattr("timeboxml.models.gaussian_process.MOST_EXACT_ROWS", 0)
    assert error_of(GAUSSIAN_PROCESS, settings, X, y) == pytest.approx(double, rel=1e-3)


def test_periodic_embeddings_learn_a_fine_wave():
    X = toy(900, 2)[0]
    settings = {"units": 32, "layers": 2, "rate": 0.01, "decay": 0.1, "dropout": 0, "epochs": 30}
    plain, embedded = (
        error_of(NETWORK, {**settings, "frequency": frequency}, X, np.sin(9 * X[:, 0]))
        for frequency in (0, 4)
    )
    assert embedded < 0.3 < 0.6 < plain


def test_gated_units_on_one_hot_ratings_learn_that_two_ratings_are_equal():
    X = np.random.default_rng(0).integers(6, size=(2500, 6)).astype(float)
    y = (X[:, :3] == X[:, 3:]).sum(axis=1).astype(float)
    settings = {"units": 32, "layers": 1, "rate": 0.02, "decay": 0.1, "dropout": 0, "epochs": 15}
    plain, gated = (
        error_of(NETWORK, {**settings, **more}, X, y)
        for more in ({"view": "quantile"}, {"view": "ratings", "gated": 1})
    )
    assert gated < 0.5 * plain


def test_soap_descends_a_slanted_valley_that_adam_crawls_along():
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(12, 12)))[0]
    curvature, goal = axes * np.logspace(0, -4, 12) @ axes.T, random.normal(size=(12, 12))
    start, distances = {"weights": np.zeros((12, 12))}, []
    for optimiser in (Adam(start, np.float32), Soap(start, ["weights"])):
        for step in range(300):
            optimiser.gradients["weights"][:] = curvature @ (optimiser.values["weights"] - goal)
            optimiser.step(0.1 * (1 - step / 300))
        distances.append(np.linalg.norm(optimiser.values["weights"] - goal))
    assert distances[1] < distances[0] / 3
