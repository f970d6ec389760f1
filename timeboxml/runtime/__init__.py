"""Clocks, limits and child processes."""
