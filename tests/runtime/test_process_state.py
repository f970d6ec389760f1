import numpy as np
import pandas as pd
import pytest
import sklearn
from support import QUICK, toy

from timeboxml import AutoClassifier


@pytest.mark.usefixtures("one_fold")
def test_the_callers_scikit_learn_settings_change_no_result_and_are_kept(tmp_path):
    X, y = toy()
    X = pd.DataFrame(X).add_prefix("x").assign(town=np.resize(list("abc"), len(y)))
    grammar = tmp_path / "g.bnf"
    grammar.write_text("<start> ::= ensemble:voting ( classifier:logistic ) ( classifier:lda )\n")

    def answers():
        model = AutoClassifier(strategy="dsge", grammar=grammar, **QUICK)
        model.fit(X, y, sample_weight=1 + y)
        assert set(model.history_["status"]) == {"ok"}
        return np.vstack([model.predict_proba(X[:1]), model.predict_proba(X)])

    expected = answers()
    with sklearn.config_context(transform_output="pandas", enable_metadata_routing=True):
        np.testing.assert_array_equal(answers(), expected)
        assert sklearn.get_config()["transform_output"] == "pandas"
