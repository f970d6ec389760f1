"""The problem to be learned, and the splits that validate a model of it."""
