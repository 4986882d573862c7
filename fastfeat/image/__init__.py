"""Convolution and pooling. The last two axes are the picture, and any before them a batch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
