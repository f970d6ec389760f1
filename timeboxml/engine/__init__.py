"""The search loop and the strategies that run on it."""
