"""Sources of row blocks, and sinks for them."""

from fastfeat.io._scan import Scan, scan

__all__ = ["Scan", "scan"]
