"""The fused CPU kernel, in numba."""
