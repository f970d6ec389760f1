"""Proposers: they choose candidates and know nothing of processes or clocks."""
