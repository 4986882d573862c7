"""ICA, random projections, sparse codes and dictionary learning."""

import os
import warnings
from functools import cache, partial
from importlib import import_module
from unittest import mock

import numpy as np

from .base import Workload
from .decomposition import FLOATS, noise, sparse_counts

GROUP = "ICA, projections and codes"
ALPHA = 0.15  # 1.2 / sqrt(64), the usual penalty for patches of length 1
_BLAS_KERNELS = {"SkylakeX": {"SkylakeX", "Cooperlake", "SapphireRapids"}, "Haswell": {"Haswell", "Zen"}}


class Quality(float):
    """A figure that keeps its digits in the table, where an error needs only one."""

    def __format__(self, _):
        return f"{float(self):.5g}"


def mixtures(n_rows, width, dtype):
    """Laplace and uniform sources, mixed at random."""
    random = np.random.default_rng(0)
    sources = random.laplace(size=(n_rows, width))
    sources[:, ::2] = random.uniform(-2, 2, sources[:, ::2].shape)
    return (sources @ random.standard_normal((width, width)) + 1).astype(dtype)


def patches(n_rows, side=8, dtype="float64", photograph="camera"):
    """Random patches of a photograph, less their means and at length 1."""
    picture = getattr(import_module("skimage.data"), photograph)()
    windows = np.lib.stride_tricks.sliding_window_view(picture, (side, side))
    corners = np.random.default_rng(0).integers(0, min(windows.shape[:2]), (2, n_rows))
    X = windows[tuple(corners)].reshape(n_rows, -1).astype(np.float64)
    X -= X.mean(axis=1, keepdims=True)
    return (X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)).astype(dtype)


def patch_pixels(n_rows):
    """Real data, on which the plain fixed point is slow to settle."""
    return patches(n_rows)[:, :32].copy()


def ica(module, X, **options):
    estimator = import_module(module).FastICA

    def call():
        with warnings.catch_warnings(action="ignore"):
            return estimator(whiten_solver="eigh", random_state=0, **options).fit(X).components_

    return call


def picard(X):
    solve = import_module("picard").picard

    def call():
        # FastICA's tolerance of 1e-4 on a cosine leaves gradients of about 1e-3.
        whitening, rotation, _ = solve(X.T, ortho=True, extended=True, tol=1e-3, random_state=0)
        return rotation @ whitening

    return call


def lost_contrast(X):
    """Score an unmixing by minus its contrast: the summed distance of E log cosh from a Gaussian's."""
    centred = X - X.mean(axis=0, dtype=np.float64)

    def score(unmixing):
        sources = centred @ unmixing.T
        sources /= sources.std(axis=0)
        return Quality(-np.abs(np.logaddexp(sources, -sources).mean(axis=0) - np.log(2) - 0.374567207).sum())

    return score


def unmixing(label, data, target=None, **options):
    peers = {"scikit-learn": partial(ica, "sklearn.decomposition", **options)}
    peers |= {} if options else {"python-picard": picard}
    return Workload(
        GROUP, f"ICA, {label}", data, partial(ica, "fastfeat", **options), peers, target, lost_contrast
    )


def project(module, kind, size, X):
    estimator = getattr(import_module(module), f"{kind}RandomProjection")
    return lambda: estimator(size, random_state=0).fit_transform(X)


def distortion(X):
    """Score a projection by the root mean square of the relative change in squared distances."""
    from sklearn.metrics import euclidean_distances

    def squares(rows):
        return euclidean_distances(rows[:500].astype(np.float64), squared=True)[np.triu_indices(500, 1)]

    before = squares(X)
    return lambda result: Quality(np.sqrt(np.mean((squares(result) / before - 1) ** 2)))


def projections(label, data, size, targets=(None, None, None)):
    return [
        Workload(
            GROUP,
            f"{kind} projection, {label} to {size}",
            data,
            partial(project, "fastfeat", kind, size),
            {f"scikit-learn {rival}": partial(project, "sklearn.random_projection", rival, size)},
            target,
            distortion,
        )
        for (kind, rival), target in zip(
            [("Sparse", "Sparse"), ("Hadamard", "Gaussian"), ("Gaussian", "Gaussian")], targets, strict=True
        )
    ]


def signals(n_rows, side, n_atoms, dtype):
    """Patches of one photograph, and atoms cut from another."""
    return patches(n_rows, side, dtype), patches(n_atoms, side, dtype, "gravel")


def encode(options, data):
    return partial(import_module("fastfeat").sparse_encode, *data, **options)


@cache
def spams():
    """Import SPAMS with the best kernels of its old OpenBLAS, which does not know a recent CPU."""
    from threadpoolctl import threadpool_info

    found = {blas.get("architecture") for blas in threadpool_info()}
    kernels = [name for name, cpus in _BLAS_KERNELS.items() if found & cpus]
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": kernels[0]} if kernels else {}):
        return import_module("spams")


def spams_encode(name, options, data):
    solve, (X, atoms) = getattr(spams(), name), data
    return lambda: solve(X.T, D=atoms.T, **options).T


def objective(alpha, data):
    """Score codes by the mean of half the squared residual plus the penalty."""
    X, atoms = (each.astype(np.float64) for each in data)

    def score(codes):
        codes = codes.astype(np.float64)
        return Quality((((X - codes @ atoms) ** 2).sum() / 2 + alpha * abs(codes).sum()) / len(X))

    return score


def codes(n_rows, side, n_atoms, n_nonzero, alpha, dtype, target=None):
    """SPAMS's `omp` is order-recursive, so "ormp" is the like for like; its results are always sparse."""
    label = f"{n_rows:,} x {side**2} {dtype}, {n_atoms} atoms"
    # Without eps, SPAMS stops at a tolerance that it never sets, and in some processes returns no codes.
    pursuit, lasso = ("omp", {"L": n_nonzero, "eps": 0.0}), ("lasso", {"lambda1": alpha, "mode": 2})
    cases = [
        (
            f"ormp, {label}, {n_nonzero} non-zeros",
            {"algorithm": "ormp", "n_nonzero_coefs": n_nonzero},
            pursuit,
            0,
        ),
        (
            f"omp, {label}, {n_nonzero} non-zeros",
            {"algorithm": "omp", "n_nonzero_coefs": n_nonzero},
            pursuit,
            0,
        ),
        (f"lasso, {label}, alpha={alpha}", {"alpha": alpha}, lasso, alpha),
    ]
    return [
        Workload(
            GROUP,
            name,
            partial(signals, n_rows, side, n_atoms, dtype),
            partial(encode, options | {"sparse_output": True}),
            {"spams": partial(spams_encode, *peer)},
            target,
            partial(objective, penalty),
        )
        for name, options, peer, penalty in cases
    ]


@cache
def split_patches(n_rows, side):
    X = patches(n_rows + 10_000, side)
    return X[:n_rows], X[n_rows:]


def learn(n_atoms, n_passes, data):
    model = import_module("fastfeat").MiniBatchDictionaryLearning(
        n_atoms,
        alpha=ALPHA,
        max_iter=n_passes,
        batch_size=512,
        tol=0,
        max_no_improvement=None,
        random_state=0,
    )
    return lambda: model.fit(data[0]).components_


def spams_learn(n_atoms, n_passes, data):
    train, n_steps = spams().trainDL, n_passes * -(-len(data[0]) // 512)
    return lambda: train(data[0].T, K=n_atoms, lambda1=ALPHA, batchsize=512, iter=n_steps, verbose=False).T


def held_out_objective(data):
    solve = import_module("fastfeat").sparse_encode
    return lambda atoms: objective(ALPHA, (data[1], atoms))(solve(data[1], atoms, alpha=ALPHA))


def learning(n_rows, side, n_atoms, n_passes, target=None):
    """Both take the same steps, so the ratio holds for equal objective if ours is no higher."""
    return Workload(
        GROUP,
        f"dictionary, {n_rows:,} {side} x {side} patches, {n_atoms} atoms, {n_passes} passes",
        partial(split_patches, n_rows, side),
        partial(learn, n_atoms, n_passes),
        {"spams": partial(spams_learn, n_atoms, n_passes)},
        target,
        held_out_objective,
    )


WORKLOADS = [
    *[unmixing(f"200,000 x 32 {dtype}", partial(mixtures, 200_000, 32, dtype), 4) for dtype in FLOATS],
    unmixing("50,000 x 75 float64", partial(mixtures, 50_000, 75, "float64")),
    unmixing("30,000 x 32 patch pixels", partial(patch_pixels, 30_000)),
    unmixing(
        "100,000 x 12 float64, deflation", partial(mixtures, 100_000, 12, "float64"), algorithm="deflation"
    ),
    *[
        workload
        for dtype in FLOATS
        for workload in projections(
            f"20,000 x 4,096 {dtype}", partial(noise, 20_000, 4096, dtype), 256, (8, 4, 1)
        )
    ],
    *projections("30,000 x 1,111 float64", partial(noise, 30_000, 1111, "float64"), 90),
    *projections("50,000 x 30,000 sparse", partial(sparse_counts, 50_000, 30_000, 40), 300),
    *[workload for dtype in FLOATS for workload in codes(20_000, 8, 256, 8, ALPHA, dtype, 2)],
    *codes(5_000, 12, 500, 20, 0.1, "float64"),
    learning(50_000, 8, 256, 2, 2),
    learning(30_000, 6, 100, 3),
]
