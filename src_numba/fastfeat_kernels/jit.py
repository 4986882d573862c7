"""The one place that sets Numba options.

A `kernel` is called from Python, and a `subroutine` only from compiled code, into which it is inlined.
Neither may allocate: the caller passes in every buffer.
"""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numpy.typing import NDArray

from fastfeat_kernels.cache import cache_for

P = ParamSpec("P")
R = TypeVar("R")

# A kernel's annotations choose its layouts, so that views and read-only arrays cost no extra compilation.
Array = NDArray[Any]  # C-contiguous
Strided = Annotated[NDArray[Any], "any strides"]

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},  # any other flag deletes NaN tests
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counting in inner loops
}

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.__init__,
    )


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function callable from kernels."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a serial function that releases the GIL, once per combination of dtypes."""
    strided = [p.annotation is Strided for p in inspect.signature(function).parameters.values()]
    entry_points: dict[tuple[Any, ...], Callable[..., R]] = {}

    @functools.cache
    def dispatcher() -> Any:
        compiled = numba.njit(**_OPTIONS)(function)
        compiled._cache = cache_for(function)
        return compiled

    def specialise(*args: Any) -> Callable[..., R]:
        key = tuple(
            [(a.dtype, a.ndim, a.flags.c_contiguous) if isinstance(a, np.ndarray) else type(a) for a in args]
        )
        entry_point = entry_points.get(key)
        if entry_point is None:
            signature = tuple(_numba_type(*pair) for pair in zip(args, strided, strict=True))
            with global_compiler_lock:
                entry_point = entry_points[key] = dispatcher().compile(signature)
        return entry_point

    @functools.wraps(function)
    def call(*args: Any) -> R:
        return specialise(*args)(*args)

    # For a caller that repeats a call of microseconds with the same types: the entry point checks nothing.
    call.specialise = specialise  # type: ignore[attr-defined]
    call.dispatcher = dispatcher  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]


def _numba_type(value: Any, strided: bool) -> Any:
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    if not (value.dtype.isnative and (strided or value.flags.c_contiguous)):
        raise TypeError("A kernel was given an array in a layout or byte order that it does not take.")
    return numba.types.Array(numba.from_dtype(value.dtype), value.ndim, "A" if strided else "C")
