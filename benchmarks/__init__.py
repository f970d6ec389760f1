"""The measurements in docs/benchmarks.md. Run each as `python -m benchmarks.NAME`."""
