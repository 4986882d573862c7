"""A labelled table, and the chain of steps that many tests fit on it."""

import numpy as np
import pandas as pd

import fastfeat as ff

FEATURES = [f"c{i}" for i in range(12)]


def labelled(n_rows=3000):
    """Sorted by class, so that early blocks lack some."""
    random = np.random.default_rng(0)
    codes = np.sort(random.integers(0, 3, n_rows))
    values = (
        random.normal(size=(n_rows, 12)) @ random.normal(size=(12, 12)) + codes[:, None] * np.arange(12) / 4
    )
    frame = pd.DataFrame(values * 10.0 ** (np.arange(12) % 4) + 1e4, columns=FEATURES)
    return frame.assign(c5=7.31, kind=np.array(["ant", "bee", "cat"])[codes])


def chain(library=ff):
    return [
        library.StandardScaler(),
        library.VarianceThreshold(1e-9),
        library.SelectKBest(k=6),
        library.PCA(3),
    ]
