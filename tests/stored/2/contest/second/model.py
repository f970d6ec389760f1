class Model:
    def fit(self, X, y):
        pass

    def predict(self, X):
        return 0.5 + X[:, 1] / 10
