"""Labelled pictures of characters, from fonts."""

import io
import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.exceptions import needs_extra, warn

_UNASSIGNED = "\U0010ffff"  # never a character, so every font shows its mark for a missing one
_MIN_EM = 96  # glyphs are drawn large and averaged down, which keeps hinting from changing their shapes


def render_glyphs(
    characters: Iterable[str],
    fonts: Any = None,
    *,
    size: int = 28,
    margin: int | None = None,
    missing: str = "raise",
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Draw each character in each font, white on black.

    A font's characters share a scale and a baseline, so that "o" stays smaller than "O" and "," lower than "'".
    Together they fill the picture up to the margin, and each is centred from left to right.

    Parameters
    ----------
    characters : str, or a list of them
        Each character of a string, or each string of a list, is a label.
    fonts : path, Pillow font, or a list of them, optional
        TrueType or OpenType files, or the file names of installed fonts. By default Pillow's own font.
    size : int, default=28
        The side of a picture.
    margin : int, optional
        Blank pixels at each edge; by default a seventh of `size`, as in MNIST.
    missing : {"raise", "skip"}
        For a character that a font lacks or leaves blank. "skip" leaves it out, with a warning.

    Returns
    -------
    images : uint8 array of shape (n, size, size), font by font
    labels : array of str

    Examples
    --------
    >>> import fastfeat as ff
    >>> images, labels = ff.augment.render_glyphs("A7")
    >>> images.shape, labels.tolist()
    ((2, 28, 28), ['A', '7'])
    """
    texts = list(characters) if isinstance(characters, Iterable) else []
    if not (texts and all(isinstance(text, str) and text for text in texts)):
        raise ValueError(
            f"characters must be a string, or a list of strings, none empty; got {characters!r}."
        )
    if not (isinstance(size, Integral) and size > 0):
        raise ValueError(f"size must be a positive integer; got {size!r}.")
    margin = size // 7 if margin is None else margin
    if not (isinstance(margin, Integral) and 0 <= 2 * margin < size):
        raise ValueError(f"margin must be an integer from 0 to under half of {size=}; got {margin!r}.")
    if missing not in ("raise", "skip"):
        raise ValueError(f"missing must be 'raise' or 'skip'; got {missing!r}.")
    fonts = list(fonts) if isinstance(fonts, Iterable) and not isinstance(fonts, str | bytes) else [fonts]
    if not fonts:
        raise ValueError("fonts is empty. Pass at least one, or None for Pillow's own.")

    images, labels, gaps = [], [], []
    for given in fonts:
        font = _Font(given, max(_MIN_EM, 2 * int(size)))
        drawn = [(text, font.draw(text)) for text in texts]
        if lacking := [text for text, glyph in drawn if glyph is None]:
            gaps.append(f"{font.name} has no visible glyph for {', '.join(map(_describe, lacking))}.")
        labels += [text for text, glyph in drawn if glyph is not None]
        images += _fitted([glyph for _, glyph in drawn if glyph is not None], int(size), int(margin))
    if gaps and (missing == "raise" or not images):
        raise ValueError(
            f"{' '.join(gaps)} Use another font{', or missing=' + repr('skip') if images else ''}."
        )
    if gaps:
        warn(f"{' '.join(gaps)} These were left out.", UserWarning)
    return np.stack(images), np.array(labels)


Glyph = tuple[Any, int]  # a Pillow image cut to its ink, and how far below the baseline its top lies


class _Font:
    def __init__(self, given: Any, em: int) -> None:
        with needs_extra("images"):
            from PIL import ImageFont

        self._font: Any
        if given is None:
            self.name, self._font = "Pillow's default font", ImageFont.load_default(em)
        elif isinstance(given, ImageFont.FreeTypeFont):
            self.name, self._font = f"The font {given.getname()[0]!r}", given.font_variant(size=em)
        elif isinstance(given, str | os.PathLike):
            self.name, path = f"The font {os.fspath(given)!r}", Path(given).expanduser()
            # For a path that it cannot read, Pillow would quietly take an installed font of the same name.
            by_name = os.fspath(given) == path.name and not path.exists()
            try:
                self._font = ImageFont.truetype(path.name if by_name else io.BytesIO(path.read_bytes()), em)
            except OSError as error:
                raise ValueError(
                    f"{self.name} cannot be read ({error}). Pass the path of a TrueType or OpenType file."
                ) from error
        else:
            raise TypeError(
                f"A font must be a path or a PIL.ImageFont.FreeTypeFont; got {type(given).__name__}."
            )
        # Without shaping, which hides some missing characters and puts a dotted circle under lone accents.
        self._plain = self._font.font_variant(layout_engine=ImageFont.Layout.BASIC) if given else self._font
        self._missing_mark = self._ink(self._plain, _UNASSIGNED)
        # Unicode's fallback font, which matplotlib ships, has a different box for each script and nothing else.
        self._only_boxes = (self._font.getname()[0] or "").replace(" ", "").startswith("LastResort")

    def draw(self, text: str) -> Glyph | None:
        """Return None for text that is blank, or holds a character that the font lacks."""
        if self._only_boxes:
            return None
        for character in text:
            if character in "\n\r" or (
                character != " " and self._ink(self._plain, character) == self._missing_mark
            ):
                return None
        return self._ink(self._font, text)

    def _ink(self, font: Any, text: str) -> Glyph | None:
        from PIL import Image, ImageDraw

        try:
            left, top, right, bottom = font.getbbox(text, anchor="ls")
            canvas = Image.new("L", (right - left, bottom - top))
            ImageDraw.Draw(canvas).text((-left, -top), text, 255, font, anchor="ls")
        except OSError as error:
            raise ValueError(
                f"{self.name} is damaged: {_describe(text)} cannot be read ({error})."
            ) from error
        box = canvas.getbbox()
        return (canvas.crop(box), top + box[1]) if box else None


def _fitted(glyphs: list[Glyph], size: int, margin: int) -> list[NDArray[Any]]:
    """Shrink one font's glyphs, all by the same factor."""
    from PIL import Image

    if not glyphs:
        return []
    highest, lowest = min(top for _, top in glyphs), max(top + ink.height for ink, top in glyphs)
    side, inner = max(lowest - highest, *(ink.width for ink, _ in glyphs)), size - 2 * margin
    images = []
    for ink, top in glyphs:
        canvas = Image.new("L", (side, side))
        canvas.paste(ink, ((side - ink.width) // 2, top + (side - highest - lowest) // 2))
        images.append(np.pad(np.asarray(canvas.resize((inner, inner), Image.Resampling.BOX)), margin))
    return images


def _describe(text: str) -> str:
    return f"{text!r} ({' '.join(f'U+{ord(character):04X}' for character in text)})"
