"""From a messy table to a numeric matrix."""

from fastfeat.preprocessing._scalers import MaxAbsScaler, MinMaxScaler, StandardScaler

__all__ = ["MaxAbsScaler", "MinMaxScaler", "StandardScaler"]
