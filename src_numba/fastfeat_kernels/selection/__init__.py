"""Scores of features and of their subsets."""
