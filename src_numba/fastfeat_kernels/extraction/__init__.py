"""Kernels of ICA, random projections and sparse coding."""
