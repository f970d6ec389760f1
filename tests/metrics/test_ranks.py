from timeboxml.metrics.leaderboard import Result, leaderboard
from timeboxml.metrics.ranks import rank_scores, standings_from_ranks


def results(scores):
    return {
        (who, name, 0): Result(value)
        for who, values in scores.items()
        for name, value in zip("ab", values)
    }


def test_the_published_final_board():
    board = standings_from_ranks(
        {
            "wlWangl": [2, 1, 5, 16, 3],
            "aad_freiburg": [3, 4, 1, 1, 5],
            "thanhdng": [6, 8, 7, 2, 4],
            "mlg.postech": [5, 2, 2, 9, 1],
            "Malik": [7, 7, 6, 5, 2],
        }
    )
    assert [(s.place, s.mean_rank) for s in board] == [
        (1, 2.8),
        (2, 3.8),
        (3, 5.4),
        (3, 5.4),
        (3, 5.4),
    ]
    assert [s.entrant for s in board[:2]] == ["aad_freiburg", "mlg.postech"]


def test_ties_share_their_ranks_and_no_score_comes_last():
    assert rank_scores([0.9, 0.5, 0.5, None, 0.1]) == [1, 2.5, 2.5, 5, 4]


def test_the_interval_is_wide_only_where_the_sets_disagree():
    scores = {"steady": (9, 9), "early": (5, 1), "late": (1, 5)}
    matches = results(scores)
    assert [(e.place, e.interval) for e in leaderboard(matches)] == [
        (1, (1, 1)),
        (2, (2, 3)),
        (2, (2, 3)),
    ]


def test_codalab_ranks_densely_which_can_change_the_order():
    assert rank_scores([0.9, 0.9 + 1e-13, 0.5, None], "codalab") == [1, 1, 2, 3]
    scores = {"a": (9, 1), "b": (9, 1), "c": (9, 1), "d": (5, 3), "e": (1, 2)}
    matches = results(scores)
    assert [e.place for e in leaderboard(matches, "codalab")] == [1, 2, 2, 2, 3]
    assert [e.place for e in leaderboard(matches)] == [1, 2, 2, 2, 5]
