"""Saved models: format 2, and all that it takes to open format 1."""
