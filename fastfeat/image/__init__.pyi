from ._convolution import conv2d, convolve2d, correlate2d
from ._features import ConvFeatures
from ._filters import box_blur, gaussian_blur, laplace, sharpen, sobel
from ._patches import patches
from ._pooling import avg_pool2d, max_pool2d, min_pool2d

__all__ = [
    "ConvFeatures",
    "avg_pool2d",
    "box_blur",
    "conv2d",
    "convolve2d",
    "correlate2d",
    "gaussian_blur",
    "laplace",
    "max_pool2d",
    "min_pool2d",
    "patches",
    "sharpen",
    "sobel",
]
