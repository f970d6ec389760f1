"""Codalab and Codabench: their bundles, their rules, and a local rehearsal of them."""
