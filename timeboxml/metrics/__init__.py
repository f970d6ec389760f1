"""The challenge metrics and ranks."""
