"""Reduce millions of photograph patches, file to file, to 99% of their variance."""

import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
from tqdm.auto import tqdm

import fastfeat as ff

PHOTOGRAPHS = (
    "astronaut",
    "chelsea",
    "coffee",
    "hubble_deep_field",
    "immunohistochemistry",
    "retina",
    "rocket",
)
SIDE = 8
MEMORY_LIMIT = 64_000_000


def write_patches(path):
    """Write every 8 x 8 colour patch of the photographs as one row of 192 bytes."""
    photographs = (getattr(skimage.data, name)() for name in PHOTOGRAPHS)
    windows = [np.lib.stride_tricks.sliding_window_view(photo, (SIDE, SIDE, 3)) for photo in photographs]
    shape = sum(w.shape[0] * w.shape[1] for w in windows), SIDE * SIDE * 3
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for strip in tqdm([strip for w in windows for strip in w], "Patches", leave=False):
            file.write(strip.tobytes())
    return shape


ff.set_config(memory_limit=MEMORY_LIMIT, progress=True)
with tempfile.TemporaryDirectory() as folder:
    patches = Path(folder, "patches.npy")
    n_rows, width = write_patches(patches)
    print(f"{n_rows:,} patches of {width} values: {patches.stat().st_size / 1e6:,.0f} MB on disk")
    print(f"Memory limit: {MEMORY_LIMIT / 1e6:.0f} MB. A first run also spends a few seconds compiling.")

    start = time.perf_counter()
    pca = ff.PCA(0.99).fit(patches)
    fitted = time.perf_counter()
    kept = pca.explained_variance_ratio_.sum()
    print(
        f"fit:       {fitted - start:.2f} s, {pca.n_components_} components keep {kept:.2%} of the variance"
    )

    scores = pca.transform(patches, out=Path(folder, "scores.npy"))
    print(
        f"transform: {time.perf_counter() - fitted:.2f} s, {len(scores):,} x {scores.shape[1]} scores on disk"
    )

    lost = np.load(patches, mmap_mode="r")[::1000] - pca.inverse_transform(scores[::1000])
    print(f"Patches rebuilt from the scores are off by {np.sqrt(np.mean(lost**2)):.1f} of 255 levels (RMS)")
    del scores  # an open map would keep Windows from removing the folder
