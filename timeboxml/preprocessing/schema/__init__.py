"""What each column of a table means: decided once at fit, kept with the model, and replayed."""
