"""Python values as JSON and arrays, and back. docs/saving.md describes the result."""

import datetime
import decimal
import functools
import importlib
import math
import sys
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import scipy.sparse
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from fastfeat._base import parameter_defaults
from fastfeat.io._arrays import is_sparse
from fastfeat.persistence._names import COMPILED, TREE, find, name_of

_CONTAINERS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),  # NaN and infinity, which JSON lacks
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "path": (PurePath, Path),
}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []

    def encode(self, value: Any, owner: str = "the model") -> Any:
        if (
            value is None
            or type(value) in (bool, int, str)
            or (type(value) is float and math.isfinite(value))
        ):
            return value
        if type(value) is list:
            return [self.encode(item, owner) for item in value]
        tag, content = self._tagged(value, owner)
        return {tag: self.encode(content, type(value).__name__ if tag == "object" else owner)}

    def _tagged(self, value: Any, owner: str) -> tuple[str, Any]:
        kind, pandas = type(value), sys.modules.get("pandas")
        if kind in _CONTAINERS.values():
            return kind.__name__, list(value)
        if kind is dict or kind.__name__ == "Bunch":
            return kind.__name__.lower(), [list(pair) for pair in value.items()]
        if isinstance(value, np.ma.MaskedArray):
            return "masked", [value.data, np.ma.getmaskarray(value)]
        if isinstance(value, np.ndarray) and value.dtype == object:
            return "objects", [list(value.shape), value.ravel().tolist()]
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self.arrays.append(np.asarray(value))
            return "array" if isinstance(value, np.ndarray) else "scalar", len(self.arrays) - 1
        if isinstance(value, np.dtype):
            return "dtype", npy_format.dtype_to_descr(value)
        if is_sparse(value):
            rows, is_matrix = value.tocsr(), isinstance(value, scipy.sparse.spmatrix)
            return "sparse", [
                value.format,
                is_matrix,
                list(value.shape),
                rows.data,
                rows.indices,
                rows.indptr,
            ]
        if kind is bytes:
            return "bytes", value.hex()
        if kind in (slice, range):
            return kind.__name__, [value.start, value.stop, value.step]
        if kind is functools.partial:
            return "partial", [value.func, value.args, value.keywords]
        if kind is np.random.RandomState:
            return "random_state", value.get_state()
        if kind is np.random.Generator and isinstance(value.bit_generator, np.random.PCG64):
            return "generator", value.bit_generator.state
        if pandas and value is pandas.NA:
            return "pandas_na", None
        if pandas and kind is pandas.Series:
            return "series", [value.to_numpy(), value.index.to_numpy()]
        if pandas and isinstance(value, pandas.Index):
            return self._tagged(value.to_numpy(), owner)
        for tag, (base, _) in _AS_TEXT.items():
            if isinstance(value, base):
                return tag, str(value)
        if callable(value) and (name := name_of(value)):
            return "name", name
        name = name_of(kind)
        compiled = kind.__module__ in COMPILED or name == TREE
        if not (name and (compiled or isinstance(value, tuple) or _is_plain(kind))):
            what = getattr(value, "__qualname__", f"a {kind.__module__}.{kind.__qualname__}")
            raise TypeError(
                f"{owner} holds {what}, which cannot be saved without saving code. "
                "Save the pipeline without that step, or use pickle if only you will load it."
            )
        if isinstance(value, tuple):
            return "record", [name, list(value)]
        if compiled:
            return "compiled", [name, *value.__reduce__()[1:3]]
        return "object", [name, vars(value)]


def _is_plain(kind: type) -> bool:
    """Return whether all of an instance is in its attributes."""
    return kind.__new__ is object.__new__ and bool(kind.__dictoffset__)


class Decoder:
    def __init__(self, read_array: Callable[[int], NDArray[Any]]) -> None:
        from sklearn.utils import Bunch

        read_array = functools.cache(read_array)  # so that memory is bounded by the file's size
        self._builders: dict[str, Callable[[Any], Any]] = {
            **_CONTAINERS,
            **{tag: build for tag, (_, build) in _AS_TEXT.items()},
            "bytes": bytes.fromhex,
            "dict": dict,
            "bunch": lambda pairs: Bunch(**dict(pairs)),
            "objects": lambda pair: np.fromiter(pair[1], object, len(pair[1])).reshape(pair[0]),
            "array": read_array,
            "scalar": lambda number: read_array(number)[()],
            "dtype": npy_format.descr_to_dtype,
            "sparse": lambda parts: _sparse(*parts),
            "slice": lambda bounds: slice(*bounds),
            "range": lambda bounds: range(*bounds),
            "partial": lambda parts: functools.partial(parts[0], *parts[1], **parts[2]),
            "random_state": _random_state,
            "generator": _generator,
            "masked": lambda parts: np.ma.MaskedArray(*parts),
            "pandas_na": lambda _: importlib.import_module("pandas").NA,
            "series": lambda parts: importlib.import_module("pandas").Series(*parts),
            "name": _allowed,
            "record": lambda parts: _record(*parts),
            "compiled": lambda parts: _compiled(*parts),
            "object": lambda parts: _object(*parts),
        }

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return list(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        return self._builders[tag](self.decode(content))


def _allowed(name: str) -> Any:
    if (thing := find(name)) is None:
        raise ValueError(f"it names {name}, which is not among what this version loads")
    return thing


def _object(name: str, state: dict[str, Any]) -> Any:
    """Neither the constructor nor `__setstate__` is called."""
    instance = object.__new__(_allowed(name))
    if name.startswith("sklearn.") and hasattr(instance, "get_params"):  # which may have gained parameters
        vars(instance).update(parameter_defaults(type(instance).__init__))
    vars(instance).update(state)
    return instance


def _record(name: str, fields: list[Any]) -> Any:
    return tuple.__new__(_allowed(name), fields)


def _compiled(name: str, arguments: tuple[Any, ...], state: Any = None) -> Any:
    if name != TREE and name.rpartition(".")[0] not in COMPILED:
        raise ValueError(f"{name} is not a compiled part of scikit-learn")
    instance = _allowed(name)(*arguments)
    if name == TREE:  # whose compiled code follows these numbers unchecked
        nodes = state["nodes"]
        splits = np.flatnonzero(nodes["left_child"] != -1)
        children, features = (
            np.array([nodes[side][splits] for side in ("left_child", "right_child")]),
            nodes["feature"][splits],
        )
        inside = ((children > splits) & (children < len(nodes))).all() and (
            (features >= 0) & (features < arguments[0])
        ).all()
        if not (inside and 0 < len(nodes) == state["node_count"]):
            raise ValueError("a tree in it is malformed")
        instance.__setstate__(state)
    return instance


def _sparse(form: str, is_matrix: bool, shape: list[int], *arrays: NDArray[Any]) -> Any:
    rows = (scipy.sparse.csr_matrix if is_matrix else scipy.sparse.csr_array)(arrays, shape=tuple(shape))
    rows.check_format(full_check=True)
    return rows.asformat(form if form in ("csc", "coo") else "csr")


def _random_state(state: Any) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]):
        raise ValueError("a random state in it is malformed")
    random = np.random.RandomState()
    random.set_state(state)
    return random


def _generator(state: dict[str, Any]) -> np.random.Generator:
    generator = np.random.default_rng()
    generator.bit_generator.state = state
    return generator
