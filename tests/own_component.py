"""A component of a user's own, which workers import."""

import numpy as np
import worker_jobs
from sklearn.base import BaseEstimator, ClassifierMixin


class FirstColumn(ClassifierMixin, BaseEstimator):
    """Predicts from the sign of the first column, after doing what `habit` names."""

    def __init__(self, habit="", only_on_rows=0):
        self.habit, self.only_on_rows = habit, only_on_rows

    def fit(self, X, y):
        if self.habit and self.only_on_rows in (0, len(y)):
            getattr(worker_jobs, self.habit)()
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)
