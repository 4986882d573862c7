"""Denoise a photograph with a dictionary learned from its own noisy patches, and draw the result.

Give a file name to save the figure instead of showing it.
"""

import sys
import time

import matplotlib.pyplot as plt
import numpy as np
import skimage.data

import fastfeat as ff

SIDE, GRID, NOISE = 8, 16, 20

clean = skimage.data.camera().astype(float)
noisy = clean + NOISE * np.random.default_rng(0).standard_normal(clean.shape)

start = time.perf_counter()
patches = np.vstack(list(ff.image.patches(noisy, SIDE)))
brightness = patches.mean(axis=1, keepdims=True)
patches -= brightness

# Each patch takes atoms until what is left of it is no larger than the noise.
model = ff.MiniBatchDictionaryLearning(
    GRID**2,
    alpha=4 * NOISE,
    transform_algorithm="ormp",
    transform_tol=(1.12 * NOISE * SIDE) ** 2,
    sparse_output=True,
    random_state=0,
)
codes = model.fit_transform(patches)
rebuilt = (model.inverse_transform(codes) + brightness).reshape(len(noisy) - SIDE + 1, -1, SIDE, SIDE)

# Every pixel is the mean of the patches that cover it.
total, count = np.zeros_like(noisy), np.zeros_like(noisy)
for row, column in np.ndindex(SIDE, SIDE):
    covered = np.s_[row : row + rebuilt.shape[0], column : column + rebuilt.shape[1]]
    total[covered] += rebuilt[:, :, row, column]
    count[covered] += 1
print(
    f"{len(patches):,} patches, {codes.nnz / len(patches):.1f} atoms each, {time.perf_counter() - start:.1f} s"
)

figure, axes = plt.subplots(1, 3, figsize=(15, 5.3), layout="constrained")
for axis, name, picture in [(axes[0], "Noisy", noisy), (axes[2], "Denoised", total / count)]:
    title = f"{name}: PSNR {10 * np.log10(255**2 / np.mean((picture - clean) ** 2)):.1f} dB"
    print(title)
    axis.imshow(picture, cmap="gray", vmin=0, vmax=255)
    axis.set(title=title, xticks=[], yticks=[])
tiles = np.pad(
    model.components_.reshape(GRID, GRID, SIDE, SIDE),
    [(0, 0), (0, 0), (0, 1), (0, 1)],
    constant_values=np.nan,
)
axes[1].imshow(tiles.swapaxes(1, 2).reshape(GRID * (SIDE + 1), -1), cmap="gray", vmin=-0.3, vmax=0.3)
axes[1].set(title="Learned atoms", xticks=[], yticks=[])

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1])
else:
    plt.show()
