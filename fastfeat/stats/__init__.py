"""Summaries of rows that can be merged."""

from fastfeat.stats._moments import Moments, correlation, covariance

__all__ = ["Moments", "correlation", "covariance"]
