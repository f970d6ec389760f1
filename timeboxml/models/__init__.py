"""The model families: how each fits, what is tuned in it, and the plain data that predicts."""
