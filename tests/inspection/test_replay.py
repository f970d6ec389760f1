"""The validation score comes from each strategy's own way to choose."""

from dataclasses import replace

import numpy as np
import pytest
from support import QUICK, toy

from timeboxml import AutoClassifier
from timeboxml.strategies.auto_blend import AutoBlend
from timeboxml.strategies.dsge_vote import PipelineVote
from timeboxml.strategies.voting import Vote

ENSEMBLERS = {"auto": AutoBlend, "dsge": PipelineVote, "voting": Vote}


@pytest.mark.parametrize("strategy", ENSEMBLERS)
def test_the_score_follows_what_the_ensembler_chooses_again(
    monkeypatch, one_fold, few_trees, strategy
):
    ensembler = ENSEMBLERS[strategy]
    contenders = ensembler.contenders

    def shifted(self):
        return [replace(t, prediction=np.roll(t.validated, 1, 0)) for t in contenders(self)]

    monkeypatch.setattr(ensembler, "contenders", shifted)
    model = AutoClassifier(strategy=strategy, **QUICK).fit(*toy(300))
    assert model.validation_score_ < 0.75 < 0.9 < model.leaderboard_["score"][0]
