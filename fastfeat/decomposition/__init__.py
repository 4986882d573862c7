"""Feature extraction: new columns that are combinations of the old."""

from fastfeat.decomposition._incremental_pca import IncrementalPCA
from fastfeat.decomposition._lda import LinearDiscriminantAnalysis
from fastfeat.decomposition._pca import PCA
from fastfeat.decomposition._projection import LinearProjection
from fastfeat.decomposition._whitening import Whitening

__all__ = ["PCA", "IncrementalPCA", "LinearDiscriminantAnalysis", "LinearProjection", "Whitening"]
