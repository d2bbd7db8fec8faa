"""The Triton kernels. Each computes in float32, and does what its twin's docstring says."""
