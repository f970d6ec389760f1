"""From what an entry point is given to the problem that is learned: decided here, once."""
