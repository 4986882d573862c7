"""Numba kernels behind fastfeat: arrays and scalars in, no validation, no allocation, no threads."""
