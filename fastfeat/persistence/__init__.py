"""Models in files whose loading runs no code from them."""

from fastfeat.persistence._archive import load, save

__all__ = ["load", "save"]
