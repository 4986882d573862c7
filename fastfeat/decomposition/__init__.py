"""Feature extraction: new columns that are combinations of the old."""

from fastfeat.decomposition._coding import SparseCoder, sparse_encode
from fastfeat.decomposition._dictionary_learning import MiniBatchDictionaryLearning
from fastfeat.decomposition._ica import FastICA
from fastfeat.decomposition._incremental_pca import IncrementalPCA
from fastfeat.decomposition._lda import LinearDiscriminantAnalysis
from fastfeat.decomposition._pca import PCA
from fastfeat.decomposition._projection import LinearProjection
from fastfeat.decomposition._random_projection import (
    GaussianRandomProjection,
    HadamardRandomProjection,
    SparseRandomProjection,
    johnson_lindenstrauss_min_dim,
)
from fastfeat.decomposition._whitening import Whitening

__all__ = [
    "PCA",
    "FastICA",
    "GaussianRandomProjection",
    "HadamardRandomProjection",
    "IncrementalPCA",
    "LinearDiscriminantAnalysis",
    "LinearProjection",
    "MiniBatchDictionaryLearning",
    "SparseCoder",
    "SparseRandomProjection",
    "Whitening",
    "johnson_lindenstrauss_min_dim",
    "sparse_encode",
]
