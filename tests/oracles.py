"""Slow, obvious answers, and data to try them on."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np


def centred(X):
    X = np.asarray(X, np.float64)
    X = X - X[0]  # exact far from zero, where a mean would be rounded
    return X - X.mean(axis=0)


def covariance(X):
    return centred(X).T @ centred(X) / (len(X) - 1)


def pca(X):
    """Return the variances and the signed axes."""
    _, singular_values, axes = np.linalg.svd(centred(X), full_matrices=False)
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return singular_values**2 / (len(X) - 1), axes * signs[:, None]


def rotation(size, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((size, size)))[0]


def mixed(n_rows, spreads, seed=0):
    """Rows with the given spreads along random orthogonal directions."""
    return (
        np.random.default_rng(seed + 1).standard_normal((n_rows, len(spreads)))
        * spreads
        @ rotation(len(spreads))
    )


def decaying(n_rows, width, seed=0):
    return mixed(n_rows, np.arange(1, width + 1) ** -0.7, seed)


def chunks(X, size):
    return (X[start : start + size] for start in range(0, X.shape[0], size))


def peak_bytes(call):
    """Return the most that a call allocates, once its kernels are compiled."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, cwd=None, **variables):
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def padded(batch, margins, boundary, fill):
    """Pad the rows and columns of (images, rows, columns, channels), by scipy.ndimage's names."""
    mode = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}.get(boundary, boundary)
    options = {"constant_values": fill} if mode == "constant" else {}
    return np.pad(batch.astype("d"), [(0, 0), *margins, (0, 0)], mode, **options)


def windows(batch, size, stride, padding, ceil_mode):
    """Return the pixels of each pooling window along a last axis, and their places; -1 is outside."""
    positions = []
    for length, n, step, pad in zip(batch.shape[1:3], size, stride, padding, strict=True):
        last = length + pad - n + (step - 1) * ceil_mode
        inside = np.add.outer(np.arange(-pad, min(last + 1, length), step), np.arange(n))
        positions.append(np.where((inside >= 0) & (inside < length), inside, -1))
    rows, columns = positions[0][:, None, :, None], positions[1][None, :, None, :]
    places = np.where((rows < 0) | (columns < 0), -1, rows * batch.shape[2] + columns)
    places = places.reshape(*places.shape[:2], 1, -1)
    pixels = batch.reshape(len(batch), -1, batch.shape[3])[:, places[:, :, 0]].swapaxes(3, 4).astype("d")
    return pixels, np.broadcast_to(places, pixels.shape)


def conv2d(images, kernels, bias, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1):
    images = np.pad(images.astype("d"), [(0, 0), (0, 0), *((p, p) for p in padding)])
    extent = [(n - 1) * d + 1 for n, d in zip(kernels.shape[2:], dilation, strict=True)]
    views = np.lib.stride_tricks.sliding_window_view(images, extent, (2, 3))
    views = views[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    parts = zip(np.split(views, groups, 1), np.split(kernels, groups), strict=True)
    return np.concatenate([np.einsum("ncyxij,fcij->nfyx", *part) for part in parts], 1) + bias[:, None, None]
