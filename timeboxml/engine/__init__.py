"""The loop, the evaluator, the trial store, the time plan and the finalizer."""
