import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import ImageFont

from fastfeat.augment import render_glyphs

FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
SERIF = FONTS / "DejaVuSerif.ttf"


def test_each_character_in_each_font():
    images, labels = render_glyphs(
        "0123456789", [None, SERIF, ImageFont.truetype(SERIF, 9)], size=32, margin=3
    )
    assert (images.shape, images.dtype, "".join(labels)) == ((30, 32, 32), np.uint8, "0123456789" * 3)
    assert images.sum() == images[:, 3:-3, 3:-3].sum()
    assert len(np.unique(images[:20], axis=0)) == 20
    np.testing.assert_array_equal(images[10:20], images[20:])


def test_size_and_baseline_tell_characters_apart():
    small, capital, comma, quote = (np.flatnonzero(image.any(axis=1)) for image in render_glyphs("oO,'")[0])
    assert len(small) < len(capital)
    assert comma.min() > quote.max()


def test_words_are_labels():
    assert render_glyphs(["10", "a b"], SERIF)[1].tolist() == ["10", "a b"]


@pytest.mark.parametrize("font", [None, SERIF])
@pytest.mark.parametrize("text", ["漢", " ", "a漢", "\t"])
def test_a_missing_character_is_reported(font, text):
    with pytest.raises(ValueError, match=f"no visible glyph.*U\\+{ord(text[-1]):04X}"):
        render_glyphs(["A", text], font)
    with pytest.warns(UserWarning, match="left out"):
        assert render_glyphs(["A", text], font, missing="skip")[1].tolist() == ["A"]


@pytest.mark.parametrize("font", list(FONTS.glob("LastResort*")))
def test_a_font_of_boxes_has_no_characters(font):
    with pytest.raises(ValueError, match="no visible glyph"):
        render_glyphs("A", font)


def test_unreadable_fonts(tmp_path):
    (tmp_path / "text.ttf").write_text("not a font")
    for path in (tmp_path / "text.ttf", tmp_path / "DejaVuSans.ttf", tmp_path):
        with pytest.raises(ValueError, match=f"{path.name}' cannot be read"):
            render_glyphs("A", path)


@pytest.mark.parametrize(
    "options",
    [{"characters": ""}, {"characters": [1]}, {"size": 0}, {"margin": 14}, {"missing": 1}, {"fonts": []}],
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        render_glyphs(**{"characters": "A"} | options)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[images\]"):
        render_glyphs("A")
