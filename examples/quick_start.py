"""PCA from one file to another, with nothing but fastfeat installed."""

import tempfile
from pathlib import Path

import numpy as np

import fastfeat as ff

with tempfile.TemporaryDirectory() as folder:
    random = np.random.default_rng(0)
    np.save(
        table := Path(folder, "table.npy"), random.normal(size=(100_000, 3)) @ random.normal(size=(3, 50))
    )

    pca = ff.PCA(0.99).fit(table)
    shape = pca.transform(table, out=Path(folder, "scores.npy")).shape

    assert shape == (100_000, 3)
    print(f"50 columns became {pca.n_components_}")
