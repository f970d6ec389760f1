"""auto, voting and dsge: a proposer and an ensembler each, put together."""
