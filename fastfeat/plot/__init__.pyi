from ._boxes import boxes
from ._correlation import correlation
from ._images import images
from ._projection import projection
from ._scores import learning_curve, selection_path
from ._variance import explained_variance

__all__ = [
    "boxes",
    "correlation",
    "explained_variance",
    "images",
    "learning_curve",
    "projection",
    "selection_path",
]
