from . import decomposition, exceptions, image, io, linalg, stats
from ._config import config_context, get_config, set_config
from ._warmup import warmup
from .decomposition import PCA, IncrementalPCA, LinearProjection, Whitening
from .image import ConvFeatures
from .io import scan
from .stats import Moments, correlation, covariance

__version__: str

__all__ = [
    "PCA",
    "ConvFeatures",
    "IncrementalPCA",
    "LinearProjection",
    "Moments",
    "Whitening",
    "config_context",
    "correlation",
    "covariance",
    "decomposition",
    "exceptions",
    "get_config",
    "image",
    "io",
    "linalg",
    "scan",
    "set_config",
    "stats",
    "warmup",
]
