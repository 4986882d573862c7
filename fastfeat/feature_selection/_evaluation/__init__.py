"""Scoring subsets of columns for a model: without refitting where that gives the same scores."""
