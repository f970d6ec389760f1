"""The contract that every proposer keeps."""

import json
from collections import Counter
from random import Random

import pytest
from support import toy, toy_problem

from timeboxml.models.registry import FAMILIES
from timeboxml.models.space import Range
from timeboxml.runtime.jobs import Status
from timeboxml.search.conditions import condition_for
from timeboxml.search.dsge.evolution import Evolution, Parameters
from timeboxml.search.dsge.pipeline_grammar import BUILT_IN_GRAMMAR, load_grammar
from timeboxml.search.gp_ucb import GpUcb
from timeboxml.search.portfolio import EMBEDDINGS, PORTFOLIOS, Portfolio, portfolio_candidates
from timeboxml.search.proposer import Candidate, Result
from timeboxml.search.refinement import Refinement
from timeboxml.search.target_forms import FormFinder
from timeboxml.search.tuning import Tuning, trials_per_family
from timeboxml.validation.traits import Traits

pytestmark = pytest.mark.filterwarnings("ignore")
TRAITS = Traits.of(toy_problem(*toy()))
LISTED = portfolio_candidates("otherwise", TRAITS, has_lightgbm=True)


def evolution(parameters):
    return Evolution(load_grammar(BUILT_IN_GRAMMAR, TRAITS, {}), parameters, 0)


def portfolio():
    return Portfolio(LISTED)


def tuning(effective_rows=5000, refined=()):
    spaces = {name: one.space for name, one in FAMILIES.items()}
    refinement = Refinement(FAMILIES, lambda: dict.fromkeys(refined, 0.5), bool)
    return Tuning(
        portfolio(),
        spaces,
        refinement,
        columns=4,
        most_trials=lambda: trials_per_family(5000, effective_rows),
        seed=0,
        by_seconds=True,
    )


PROPOSERS = {
    "gp_ucb": lambda: GpUcb("vote", condition_for(1, 1, False).space(), 0, limit=15),
    "plain evolution": lambda: evolution(Parameters(population=8, generations=4, elite=1)),
    "eager evolution": lambda: evolution(Parameters(8, generations=4, elite=1, eager=True)),
    "portfolio": portfolio,
    "forms": lambda: FormFinder(LISTED[:1], LISTED[1], LISTED[2:], [{}, {"log_target": True}]),
    "refinement": lambda: Refinement(FAMILIES, lambda: dict.fromkeys(LISTED, 0.1), bool),
    "tuning": tuning,
}
each_proposer = pytest.mark.parametrize("make", PROPOSERS.values(), ids=PROPOSERS)


def drive(proposer, at_once=1, failing=0.0, most=40):
    random, asked, out = Random(0), [], []
    while len(asked) < most:
        if len(out) < at_once and (candidate := proposer.ask()):
            asked.append(candidate)
            out.append(candidate)
        elif not out:
            break
        else:
            told, failed = out.pop(random.randrange(len(out))), random.random() < failing
            proposer.tell(
                Result(told, Status.ERROR)
                if failed
                else Result(told, Status.OK, random.random(), 1)
            )
    return asked


@each_proposer
@pytest.mark.parametrize(("at_once", "failing"), [(1, 0), (4, 0.3), (2, 1)])
def test_never_repeats_in_any_order_and_under_any_failures(make, at_once, failing):
    asked = drive(make(), at_once, failing)
    assert len(set(asked)) == len(asked) >= 8


@each_proposer
def test_the_same_results_give_the_same_candidates(make):
    assert drive(make(), 3) == drive(make(), 3)


@each_proposer
def test_results_of_an_earlier_run_are_not_proposed_again(make):
    earlier, proposer = drive(make(), most=5), make()
    for number, candidate in enumerate(earlier):
        proposer.tell(Result(candidate, Status.OK, number / 10, 1))
    later = drive(proposer, most=8)
    assert len(later) == 8 and not set(later) & set(earlier)


@pytest.mark.parametrize("logarithm_wins", [True, False])
def test_the_logarithm_is_kept_only_if_it_validates_better(logarithm_wins):
    proposer = PROPOSERS["forms"]()
    for candidate in [proposer.ask() for _ in range(3)]:
        proposer.tell(
            Result(candidate, Status.OK, ("log_target" in candidate.settings) == logarithm_wins)
        )
    assert {"log_target" in candidate.settings for candidate in drive(proposer)} == {logarithm_wins}


def test_after_the_portfolio_the_three_leading_families_are_tuned_the_best_one_most():
    scores = {"linear": 0.9, "network": 0.8, "extra_trees": 0.7}
    proposer, families = PROPOSERS["tuning"](), []
    listed = [candidate.family for candidate in drive(portfolio())]
    for _ in range(len(listed) + 20):
        candidate = proposer.ask()
        families.append(candidate.family)
        proposer.tell(Result(candidate, Status.OK, scores.get(candidate.family, 0.1), 1))
    assert families[: len(listed)] == listed
    assert [family for family, _ in Counter(families[len(listed) :]).most_common()] == list(scores)


@pytest.mark.parametrize("leader", ["linear", "network"])
def test_the_family_that_leads_the_blend_moves_up_the_portfolio(leader):
    listed = [Candidate.of(name, {"n": n}) for n in range(4) for name in ("linear", "network")]
    asked = drive(Portfolio(listed, lambda: {Candidate(leader): 1.0}))
    assert asked[:4] == listed[:4] and set(asked) == set(listed)
    assert [one.family == leader for one in asked[4:]] == [True, True, False, False]


@pytest.mark.parametrize(("weight", "efforts"), [(0.6, [1, 2]), (0.4, [1])])
def test_twins_refine_only_the_leader_with_two_seeds_at_once(weight, efforts):
    blend = {Candidate.of("lightgbm", {"rate": 0.1}): weight}
    asked = drive(Refinement(FAMILIES, lambda: blend, bool, twins=True), at_once=2)
    assert [one.fidelity.effort for one in asked] == efforts
    assert len({one.settings["rate"] for one in asked}) == 1


def test_every_list_names_several_known_models():
    data = json.loads(PORTFOLIOS.read_text(encoding="utf-8"))
    listed = {name for names in data["portfolios"].values() for name in names}
    assert listed <= set(data["models"])
    assert min(len(names) for name, names in data["portfolios"].items() if name != EMBEDDINGS) > 5


def test_gp_ucb_ends_when_its_space_is_exhausted():
    assert len(drive(GpUcb("f", {"n": Range(1, 5, integer=True)}, 0))) == 5


def test_gp_ucb_closes_in_on_a_peak():
    proposer, scores = GpUcb("f", {"x": Range(0, 1), "y": Range(0, 1)}, 0), []
    for _ in range(20):
        candidate = proposer.ask()
        scores.append(
            -((candidate.settings["x"] - 0.3) ** 2) - (candidate.settings["y"] - 0.8) ** 2
        )
        proposer.tell(Result(candidate, Status.OK, scores[-1]))
    assert max(scores) > -1e-3


def test_evolution_stops_after_five_generations_without_improvement():
    proposer = evolution(Parameters(population=10))
    while candidate := proposer.ask():
        proposer.tell(Result(candidate, Status.OK, 0.5))
    assert len(proposer.history()) == 6


@pytest.mark.parametrize(("eager", "breeds"), [(True, True), (False, False)])
def test_only_eager_evolution_breeds_while_a_straggler_runs(eager, breeds):
    proposer = evolution(Parameters(population=8, elite=1, eager=eager))
    for candidate in [proposer.ask() for _ in range(8)][1:]:
        proposer.tell(Result(candidate, Status.OK, 0.5))
    assert (proposer.ask() is not None) == breeds


@pytest.mark.parametrize(
    ("rows", "columns", "chronological", "name", "trees"),
    [
        (46_033, 48, False, "otherwise", 800),
        (900, 10_000, False, "small and wide", 300),
        (35_000, 970, False, "otherwise", 800),
        (30_000, 4296, True, "large and wide", 90),
        (81_012, 22, True, "chronological", 400),
    ],
)
def test_the_published_conditions(rows, columns, chronological, name, trees):
    condition = condition_for(rows, columns, chronological)
    assert (condition.name, condition.first_point()["boosting_trees"]) == (name, trees)


@pytest.mark.parametrize(("columns", "kept"), [(8, {None}), (9, {None, 8})], ids=["8", "9"])
def test_a_screened_twin_runs_only_if_it_has_columns_to_screen_out(columns, kept):
    traits = Traits.of(toy_problem(*toy(columns=columns)))
    assert kept == {
        candidate.settings.get("keep")
        for candidate in portfolio_candidates("otherwise", traits, has_lightgbm=True)
        if candidate.family == "extra_trees" and candidate.settings["leaf_rows"] == 1
    }


def test_a_small_table_is_tuned_less_than_a_larger_one_with_as_few_mistakes():
    assert [trials_per_family(rows, 300) for rows in (1000, 5000)] == [5, 60]


def test_few_rows_are_not_tuned_on_but_the_blend_is_still_refined():
    forest = LISTED[0]
    [refined] = set(drive(tuning(effective_rows=40, refined=[forest]), most=200)) - set(LISTED)
    assert refined.settings == {
        **forest.settings,
        "trees": 2.5 * forest.settings["trees"],
        "effort": 1,
    }


@pytest.mark.parametrize(
    ("least_rate", "expected"),
    [(0, [0.045, 0.02025, 0.0091, 0.0091, 0.0091]), (0.05, [0.045] * 5)],
    ids=["ample time", "little time"],
)
def test_refinement_follows_the_blend_with_more_effort_then_new_seeds(least_rate, expected):
    blend = {Candidate.of("lightgbm", {"rate": 0.1}): 0.9, Candidate.of("extra_trees", {}): 0.01}
    proposer, rates = (
        Refinement(FAMILIES, lambda: blend, lambda one: one.settings["rate"] > least_rate),
        [],
    )
    while candidate := proposer.ask():
        rates.append(candidate.settings["rate"])
        blend[candidate] = 0.5
    assert rates == pytest.approx(expected, rel=0.01)


def test_the_end_of_a_long_portfolio_takes_turns_with_refining():
    listed = [Candidate.of("lightgbm", {"rate": 0.1, "leaves": n}) for n in range(2, 22)]
    refinement = Refinement(FAMILIES, lambda: dict.fromkeys(listed, 0.5), bool)
    proposer = Tuning(
        Portfolio(listed),
        {},
        refinement,
        columns=4,
        most_trials=lambda: 60,
        seed=0,
        by_seconds=True,
    )
    refined = ["effort" in candidate.settings for candidate in drive(proposer)]
    assert refined == [False] * 14 + [False, True] * 6


def test_no_first_model_is_refined_while_the_targets_form_is_being_found():
    refinement = Refinement(FAMILIES, lambda: {LISTED[0]: 1.0}, bool)
    proposer = Tuning(
        PROPOSERS["forms"](),
        {},
        refinement,
        columns=4,
        most_trials=lambda: 0,
        seed=0,
        by_seconds=True,
    )
    first, *probes = (proposer.ask() for _ in range(3))
    proposer.tell(Result(first, Status.OK, 0.5, 1))
    assert proposer.ask() is None
    for probe in probes:
        proposer.tell(Result(probe, Status.OK, 0.5, 1))
    assert proposer.ask() == LISTED[2]
