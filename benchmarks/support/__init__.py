"""The data, the models and the timing that benchmarks share."""
