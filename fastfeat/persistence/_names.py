"""The classes and functions that a file may name. Their names are part of the format; their modules are not."""

import functools
import importlib
import re
from typing import Any

import numpy as np

import fastfeat

# Summaries and other parts of fitted state, and where each lives.
_PARTS = {
    name: module
    for module, names in {
        "_passes.journal": "Entry",
        "decomposition._score_sums": "ScoreSums",
        "decomposition._sketch": "Sketch",
        "decomposition._spectrum": "Request",
        "feature_selection._information_gain": "_Counts",
        "io._dates": "DayOrder",
        "io._source": "Columns",
        "linalg._centre": "Centre",
        "linalg._power_map": "Curves",
        "preprocessing._recipes": "AsCategory AsDate AsNumber",
        "stats._brackets": "Bracketed",
        "stats._classes": "ClassMoments Labelled",
        "stats._columns": "ColumnMoments TargetProducts",
        "stats._known": "Known",
        "stats._levels": "EachColumn Levels",
        "stats._quantile_sketch": "QuantileSketch SketchLevel",
        "stats._sample": "RowSample",
        "stats._scatter": "Scatter",
        "stats._subsets": "Several",
        "stats._survey": "DateSurvey Survey",
    }.items()
    for name in names.split()
}
_SKLEARN = re.compile(r"sklearn(\.(?!conftest|tests|experimental|externals|datasets|_build|__|_testing)\w+)+")
# scikit-learn's compiled loss functions, which hold a number at most.
COMPILED = "sklearn._loss._loss", "sklearn.linear_model._sgd_fast"
TREE = "sklearn.tree._tree.Tree"


def name_of(thing: Any) -> str | None:
    """Return the name under which a class or function is found again, if it is allowed."""
    module, name = getattr(thing, "__module__", None) or "numpy", getattr(thing, "__name__", "")
    package, *inner = module.split(".")
    for candidate in (f"{package}.{name}", ".".join([package, *inner[:1], name]), f"{module}.{name}"):
        if find(candidate) is thing:
            return candidate
    return None


@functools.cache
def find(qualified: str) -> Any:
    module, _, name = qualified.rpartition(".")
    if module == "fastfeat" and name in _PARTS:
        return getattr(importlib.import_module(f"fastfeat.{_PARTS[name]}"), name)
    if module == "fastfeat" and name in fastfeat.__all__:
        thing = getattr(fastfeat, name)
        return thing if isinstance(thing, type) or name in fastfeat.feature_selection.__all__ else None
    if module == "fastfeat.augment" and name == "Distort":
        return fastfeat.augment.Distort
    if module == "builtins":
        return {kind.__name__: kind for kind in (bool, float, int, object, str)}.get(name)
    if module == "numpy":
        thing = vars(np).get(name)
        return thing if isinstance(thing, np.ufunc) or thing in list(np.sctypeDict.values()) else None
    if not _SKLEARN.fullmatch(module):
        return None
    thing = vars(importlib.import_module(module)).get(name)
    if not getattr(thing, "__module__", "").startswith("sklearn."):
        return None
    is_score = module in ("sklearn.feature_selection", "sklearn.metrics") and callable(thing)
    return thing if isinstance(thing, type) or is_score else None
