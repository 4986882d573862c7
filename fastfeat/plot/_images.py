"""A grid of components, atoms, filters, feature maps or pictures."""

import math
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import require_memory
from fastfeat._passes import check_same_length, require_rows
from fastfeat.image._pictures import image_shape_of
from fastfeat.io._scan import is_streamed
from fastfeat.io._source import FLOAT64, UINT8, Source, Wanted, dense
from fastfeat.io._targets import open_target, open_with_target, travels_with
from fastfeat.plot._axes import LITERAL, axes_for, caption, inches_of, label_text
from fastfeat.plot._rows import require_count

_GAP = 0.08  # of a tile's longer side
_LABEL_INCHES = 0.2


def images(
    X: Any,
    labels: Any = None,
    *,
    image_shape: tuple[int, ...] | None = None,
    channel_axis: int | None = None,
    n_columns: int | None = None,
    max_images: int = 64,
    shared_scale: bool | None = None,
    cmap: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the first images of a source, or the components, atoms or filters of a model, in a grid.

    Signed values are blue below 0 and red above it; others run from black to white. Missing ones are left blank.

    Parameters
    ----------
    X : source of images or of flattened rows, or a fitted model with `components_` or `kernels_`
        Of shape (n, channels, height, width), such as feature maps, each channel gets a tile.
    labels : one for each row of `X`, or a column name, optional
        By default those that `X` carries.
    image_shape : tuple of int, optional
        The shape of one image, where rows are flattened. By default square.
    channel_axis : {None, -1, 1}
        -1 for interleaved RGB or RGBA, which is the default for a last axis of 3 or 4 that is shorter than
        the picture's sides. 1 for a tile for each channel.
    n_columns : int, optional
    max_images : int, default=64
        The most tiles to draw.
    shared_scale : bool, optional
        Whether all tiles use one range, or each its own. By default only 8-bit pictures share.
    cmap : a matplotlib colour map, optional
    ax : Axes, optional

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_digits
    >>> len(ff.plot.images(ff.PCA(12).fit(load_digits().data)).images)
    12
    """
    if hasattr(X, "fit"):
        model, X = X, getattr(X, "kernels_", getattr(X, "components_", None))
        if X is None:
            raise ValueError(f"{type(model).__name__} has no components_ or kernels_. Is it fitted?")
        channel_axis = 1 if hasattr(model, "kernels_") else channel_axis
    source, labels = open_with_target(X, labels, Wanted(flatten=True))
    max_images = require_count(max_images, "max_images")
    n_planes, *tile_shape = _tile_shape(source, image_shape, channel_axis)
    n_rows = min(-(-max_images // n_planes), source.n_rows or max_images)
    require_rows(source)
    require_memory(32 * n_rows * source.columns.width, f"Drawing {n_rows:,} images", "Lower max_images")
    rows, labels = _first_rows(source, labels, n_rows)
    tiles = rows.reshape(-1, *tile_shape)[:max_images].astype(FLOAT64)
    tiles[np.isinf(tiles)] = np.nan
    texts = [label_text(label) if plane == 0 else "" for label in labels for plane in range(n_planes)]
    texts = texts[: len(tiles)]
    if n_columns is None:
        n_columns = n_planes if 1 < n_planes <= 16 else math.ceil(math.sqrt(2 * len(tiles)))
        n_columns = len(tiles) if n_planes == 1 and len(tiles) <= 10 else min(n_columns, 16)
    n_columns = min(require_count(n_columns, "n_columns"), len(tiles))

    shared = rows.dtype == UINT8 if shared_scale is None else shared_scale
    signed = bool((tiles < 0).any())
    colour_bytes = shared and rows.dtype == UINT8 and tiles.ndim == 4
    shades = tiles / 255 if colour_bytes else _shades(tiles, signed, shared)
    ax = _draw(ax, shades, texts, n_columns, cmap or ("RdBu_r" if signed else "gray"))
    if source.n_rows is not None and len(tiles) < source.n_rows * n_planes:
        caption(ax, f"the first {len(tiles):,} of {source.n_rows * n_planes:,}")
    return ax


def _tile_shape(source: Source, image_shape: Any, channel_axis: int | None) -> tuple[int, ...]:
    """Return the tiles in one row of the source, and then their shape."""
    shape = image_shape_of(source.row_shape, image_shape)
    if len(shape) == 1:
        if (side := math.isqrt(shape[0])) ** 2 != shape[0]:
            raise ValueError(
                f"Rows of {shape[0]} values are not square images. Set image_shape, or for one picture pass "
                "picture[None]."
            )
        shape = side, side
    if channel_axis not in (None, -1, 1):
        raise ValueError(f"channel_axis must be None, -1 or 1; got {channel_axis!r}.")
    if channel_axis is None and len(shape) == 2 and shape[1] in (3, 4) and shape[0] > 16:
        raise ValueError(f"Rows of shape {shape} look like one colour picture. Pass picture[None].")
    if channel_axis == -1 or (channel_axis is None and len(shape) == 3 and shape[2] <= 4 < min(shape[:2])):
        if len(shape) != 3 or shape[2] not in (1, 3, 4):
            raise ValueError(f"Colour images need a last axis of 1, 3 or 4 channels; got shape {shape}.")
        return (1, *shape[:2]) if shape[2] == 1 else (1, *shape)
    return math.prod(shape[:-2]), *shape[-2:]


def _first_rows(source: Source, y: Any, count: int) -> tuple[NDArray[Any], list[Any]]:
    """Return up to `count` rows and their labels. A part may be shorter than was asked, as a partition is."""
    blocks, labels, carried = [], [], travels_with(source, y)
    for part in source.parts(count):
        blocks.append(dense(part.load()))
        if carried and part.side:
            labels += list(np.asarray(part.side()[0]))
        if part.stop >= count:
            break
    require_rows(source)
    rows = np.concatenate(blocks)[:count]
    if y is not None and not carried:
        y = open_target(y) if is_streamed(y) else y
        check_same_length(len(y), source.n_rows or max(len(y), len(rows)))
        labels = list(islice(y, len(rows)))
    return rows, labels[: len(rows)]


def _shades(tiles: NDArray[Any], signed: bool, shared: bool) -> NDArray[Any]:
    """Map values to [0, 1], with 0 in the middle if they are `signed`."""
    axes = tuple(range(0 if shared else 1, tiles.ndim))
    low, high = (extreme.reduce(tiles, axes, keepdims=True) for extreme in (np.fmin, np.fmax))
    if signed:
        high = np.maximum(high, -low)
        return 0.5 + 0.5 * (tiles / np.where(high > 0, high, 1))
    low = np.where(high > low, low, 0)  # a flat tile is white, unless it is 0
    return (tiles - low) / np.where(high > low, high - low, 1)


def _draw(ax: Any, shades: NDArray[Any], texts: list[str], n_columns: int, cmap: Any) -> Any:
    n_lines, (height, width) = -(-len(shades) // n_columns), shades.shape[1:3]
    gap = _GAP * max(height, width)
    inches = np.clip(8 / max(n_columns, n_lines), 0.5, 3) / max(height, width)  # of one pixel
    inches = max(inches, min(0.85 * inches_of(texts) / width, 3 * inches))
    headroom = _LABEL_INCHES / inches if texts else 0
    across, down = width + gap, height + gap + headroom
    ax = axes_for(ax, (n_columns * across * inches + 0.2, n_lines * down * inches + 0.4))
    for number, tile in enumerate(shades):
        left, top = number % n_columns * across, number // n_columns * down
        ax.imshow(tile, cmap, vmin=0, vmax=1, extent=(left, left + width, top + height, top))
        if texts:
            ax.text(left + width / 2, top, texts[number], ha="center", va="bottom", size="small", **LITERAL)
    ax.set(xlim=(0, n_columns * across - gap), ylim=(n_lines * down - gap - headroom, -headroom))
    ax.set_axis_off()
    return ax
