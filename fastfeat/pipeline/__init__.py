"""Chains of steps over any source, and long fits that can be taken up again."""

from fastfeat.pipeline._pipeline import Pipeline, make_pipeline
from fastfeat.pipeline._resumable import resumable_fit

__all__ = ["Pipeline", "make_pipeline", "resumable_fit"]
