"""Keyed random draws, and resampling."""
