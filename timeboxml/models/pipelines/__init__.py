"""Turning a phenotype into a scikit-learn pipeline, and into a script."""
