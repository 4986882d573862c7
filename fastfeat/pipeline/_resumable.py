"""A fit that saves its progress."""

import os
from typing import Any, TypeVar

import joblib
import numpy as np
from sklearn.base import clone

from fastfeat._config import memory_limit
from fastfeat._passes.journal import JOURNAL, Journal
from fastfeat.io._atomic import writable_path
from fastfeat.io._paths import fingerprint
from fastfeat.io._scan import Scan, is_streamed, unwrapped
from fastfeat.io._targets import column_name
from fastfeat.persistence import load, save

Model = TypeVar("Model", bound=Any)


def resumable_fit(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    checkpoint: str | os.PathLike[str],
    every: float = 30,
    **fit_params: Any,
) -> Model:
    """Fit on files, saving the progress. After a crash or a kill, the same call goes on to the same result.

    Parameters
    ----------
    model : a fastfeat estimator or pipeline
    X : path, or `scan` of one
    y : array, path or column name, optional
    checkpoint : path
        Removed when the fit is complete. One that was made for another model, other files or another
        `memory_limit` is refused.
    every : float, default=30
        Seconds between saves.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> np.save("rows.npy", np.eye(5))
    >>> ff.resumable_fit(ff.PCA(2), "rows.npy", checkpoint="pca.checkpoint").n_samples_
    5
    """
    if not isinstance(unwrapped(X), str | os.PathLike):
        raise TypeError(
            f"X must be a path or a scan of one, so that a change can be noticed; got {type(X).__name__}."
        )
    path = writable_path(checkpoint, "checkpoint")
    data = [
        _identity(X),
        y if column_name(y) else _identity(y),
        {k: _identity(v) for k, v in fit_params.items()},
    ]
    job = {"data": joblib.hash(data), "model": joblib.hash(clone(model)), "memory_limit": memory_limit()}
    saved = load(path) if path.exists() else {"job": job, "random": np.random.get_state(), "passes": []}  # noqa: NPY002
    if not (isinstance(saved, dict) and saved.keys() == {"job", "random", "passes"}):
        raise ValueError(f"{path} is not a checkpoint. Choose another path.")
    if changed := [name for name in job if saved["job"][name] != job[name]]:
        raise ValueError(f"The {changed[0]} has changed since {path} was saved. Delete it to start again.")
    np.random.set_state(saved["random"])  # noqa: NPY002  (what random_state=None draws from)
    token = JOURNAL.set(
        Journal(saved["passes"], lambda passes: save(saved | {"passes": passes}, path), every)
    )
    try:
        model.fit(X, y, **fit_params)
    finally:
        JOURNAL.reset(token)
    path.unlink(missing_ok=True)
    return model


def _identity(data: Any) -> Any:
    if isinstance(data, Scan):
        return _identity(data.source), data.columns, data.block_rows, data.text_options
    if isinstance(data, str | os.PathLike):
        return os.path.abspath(data), fingerprint(data)
    if is_streamed(data) and not isinstance(data, np.ndarray):
        raise TypeError(f"A change in a {type(data).__name__} cannot be noticed. Pass an array or a path.")
    return data
