"""What the kernels are compiled for."""

import os
import platform

from numba.core import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
# NEON's 32 registers, used in pairs, are as wide and as many as AVX2's.
_LIKE_AVX = "+avx" in _FEATURES or platform.machine().lower() in ("arm64", "aarch64")
_NATIVE_BYTES = 64 if "+avx512f" in _FEATURES else 32 if _LIKE_AVX else 16

# The override lets one machine test the code that other CPUs will run.
VECTOR_BYTES = int(os.environ.get("FASTFEAT_VECTOR_BYTES", _NATIVE_BYTES))
if VECTOR_BYTES not in (16, 32, 64):
    raise ValueError(f"FASTFEAT_VECTOR_BYTES must be 16, 32 or 64; got {VECTOR_BYTES}.")

LINE_BYTES = 64

# NUMBA_BOUNDSCHECK=1 checks vector loads and stores too.
CHECKED = bool(config.BOUNDSCHECK)
