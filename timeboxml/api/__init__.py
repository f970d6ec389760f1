"""The estimators and `Entry`: they check arguments and build the problem, nothing else."""
