"""Dynamic structured grammatical evolution (Assunção et al., 2020)."""
