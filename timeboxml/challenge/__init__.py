"""The competition harness. It reaches a model only by loading a submission."""
