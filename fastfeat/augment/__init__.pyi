from ._amplify import Amplified, amplify
from ._background import mix_background
from ._diagnosis import Diagnosis, diagnose_learning_curve
from ._distort import Distort
from ._glyphs import render_glyphs

__all__ = [
    "Amplified",
    "Diagnosis",
    "Distort",
    "amplify",
    "diagnose_learning_curve",
    "mix_background",
    "render_glyphs",
]
