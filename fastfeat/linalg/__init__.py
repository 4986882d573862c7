"""Eigenvalues and eigenvectors of symmetric matrices."""

from fastfeat.linalg._eigen import power_iteration, top_eigenpairs

__all__ = ["power_iteration", "top_eigenpairs"]
