"""Random changes of shape."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.augment._batch import Batch
from fastfeat.augment._draws import Draws, Purpose, finite_numbers, seed_of
from fastfeat.augment._elastic import Field
from fastfeat.augment._resample import Resampler, framed_axis
from fastfeat.image._geometry import pair
from fastfeat_kernels.augment.affine import fill_matrices

_IDENTITY = np.eye(2, 3)
# Whether rows, and whether columns, may be reversed.
_FLIPS = {
    None: (False, False),
    False: (False, False),
    True: (False, True),
    "horizontal": (False, True),
    "vertical": (True, False),
    "both": (True, True),
}


class Distort:
    """Randomly rotate, scale, shear, move, bend and flip images, in one bilinear resampling.

    An image's draw depends only on `random_state`, the epoch and its index: not on the batch, the thread or
    the process. The result keeps the shape and the dtype. With no arguments it is a copy.

    Parameters
    ----------
    rotate : float or (low, high), default=0
        Degrees anticlockwise about the centre. Here and below, a number `a` means uniform in (-a, a).
    scale : float or (low, high), default=0
        A range of factors; a number `a` below 1 means (1 - a, 1 + a).
    shear : float or (low, high), default=0
        Degrees by which upright strokes lean to the right.
    translate : float, (low, high) or ((low, high), (low, high)), default=0
        Pixels down and to the right, drawn apart.
    elastic : float, default=0
        The root mean square, in pixels along each axis, of a smooth random displacement.
    flip : bool, "horizontal", "vertical" or "both", default=False
        Each flip is made half of the time. True is "horizontal".
    elastic_spacing : float, optional
        Pixels between independent displacements; by default a quarter of the shorter side.
    boundary, fill_value : as in `fastfeat.image`
    mask_fill_value : number, optional
        The label beyond the edge, under `boundary="constant"`. By default the nearest label is continued.
    channel_axis : int, optional
        -1 for interleaved colour. Axes between the first and the picture always share an image's draw.
    random_state : int or generator, optional

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.augment.Distort(rotate=(90, 90))([[1, 2], [3, 4]])
    array([[2, 4],
           [1, 3]])
    """

    def __init__(
        self,
        *,
        rotate: Any = 0,
        scale: Any = 0,
        shear: Any = 0,
        translate: Any = 0,
        elastic: float = 0,
        flip: bool | str | None = False,
        elastic_spacing: float | None = None,
        boundary: str = "reflect",
        fill_value: float = 0,
        mask_fill_value: float | None = None,
        channel_axis: int | None = None,
        random_state: Any = None,
    ) -> None:
        given, defaults = locals(), Distort.__init__.__kwdefaults__ or {}
        self._shown = [f"{name}={given[name]!r}" for name in defaults if given[name] is not defaults[name]]
        factors, leans = _span(scale, "scale", centre=1), _span(shear, "shear")
        if factors[0] <= 0:
            raise ValueError(f"scale must be a share below 1, or a range of positive factors; got {scale!r}.")
        if np.abs(leans).max() >= 90:
            raise ValueError(f"shear must stay under 90 degrees; got {shear!r}.")
        moves = np.broadcast_to(_span(translate, "translate", per_axis=True), (2, 2))
        self._spans = np.array([_span(rotate, "rotate"), factors, leans, *moves])
        if not (isinstance(flip, bool | np.bool_ | str | None) and flip in _FLIPS):
            raise ValueError(f"flip must be True, False, 'horizontal', 'vertical' or 'both'; got {flip!r}.")
        self._flips = np.array(_FLIPS[flip])
        self._elastic = _at_least(elastic, "elastic", 0)
        self._spacing = None if elastic_spacing is None else _at_least(elastic_spacing, "elastic_spacing", 1)
        self._boundary = framed_axis(1, boundary).boundary
        self._fill, self._mask_fill, self._channel_axis = fill_value, mask_fill_value, channel_axis
        self._batch_ndim = 3 if channel_axis is None else 4  # with fewer axes, the array is one picture
        self._seed = seed_of(random_state)

    def __call__(self, images: Any, masks: Any = None, *, epoch: Any = 0, index: Any = 0) -> Any:
        """Return the distorted images, or with `masks` a pair of images and masks.

        Parameters
        ----------
        images : array or .npy path
            One picture, or a batch along the first axis.
        masks : array or .npy path, optional
            Labels for each pixel. They move with their image, and are never blended.
        epoch : int or one for each image, default=0
            Change it for new draws: the same call gives the same result.
        index : int or one for each image, default=0
            The images' positions in the whole data set. A single number is the first image's.
        """
        batch = Batch.of_images(images, self._channel_axis)
        labels = None if masks is None else batch.with_masks(masks)
        draws, size = Draws.of(self._seed, batch.n_samples, epoch, index), batch.sample_shape[1:3]
        matrices, field = self._matrices(size, draws), Field.of(*size, self._elastic, self._spacing)
        still = not self._elastic and (matrices == _IDENTITY).all()

        def warp(what: Batch, fill: Any, name: str, nearest: bool) -> NDArray[Any]:
            boundary = self._boundary
            if boundary != "constant":
                fill = 0
            elif nearest and fill is None:
                boundary, fill = "nearest", 0  # a fill could be a label that the mask never held
            _check_fill(fill, name, what.array.dtype)
            return (
                what.array.copy()
                if still
                else Resampler(what, field, boundary, fill, nearest)(matrices, draws)
            )

        result = warp(batch, self._fill, "fill_value", nearest=False)
        return (
            result
            if labels is None
            else (result, warp(labels, self._mask_fill, "mask_fill_value", nearest=True))
        )

    def matrices(self, n_images: int, size: Any, *, epoch: Any = 0, index: Any = 0) -> NDArray[Any]:
        """Return the affine part of each draw, for pictures of `size`: (height, width).

        Each 2 x 3 matrix maps the (row, column, 1) of a result to its source, as
        `scipy.ndimage.affine_transform` takes it. Its inverse moves points and boxes along with the image.

        Examples
        --------
        >>> import fastfeat as ff
        >>> ff.augment.Distort(translate=(2, 2)).matrices(1, (28, 28))[0, :, 2]
        array([-2., -2.])
        """
        return self._matrices(pair(size, "size"), Draws.of(self._seed, n_images, epoch, index))

    def _matrices(self, size: tuple[int, int], draws: Draws) -> NDArray[Any]:
        matrices = np.empty((len(draws.keys), 2, 3))
        fill_matrices(draws.uniform(Purpose.AFFINE, 7), self._spans, self._flips, *size, matrices)
        return matrices

    def __repr__(self) -> str:
        return f"Distort({', '.join(self._shown)})"


def _span(value: Any, name: str, centre: float = 0, per_axis: bool = False) -> NDArray[Any]:
    expected = "a finite number or a range (low, high)" + ", or a range for each axis" * per_axis
    numbers = finite_numbers(value, name, expected, (), (2,), *[(2, 2)] * per_axis)
    return numbers if numbers.ndim else centre + np.array([-1, 1]) * _at_least(value, name, 0)


def _at_least(value: Any, name: str, minimum: int) -> float:
    expected = f"a finite number of at least {minimum}"
    if (number := float(finite_numbers(value, name, expected, ()))) < minimum:
        raise ValueError(f"{name} must be {expected}; got {value!r}.")
    return number


def _check_fill(fill: Any, name: str, dtype: np.dtype[Any]) -> None:
    fits = isinstance(fill, Real | np.bool_)
    if fits and dtype.kind != "f":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = low <= fill <= high and fill % 1 == 0
    if not fits:
        raise ValueError(f"{name} must be a number that {dtype} can hold; got {fill!r}.")
