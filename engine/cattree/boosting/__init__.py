"""Gradient boosting on the single tree's kernels."""
