"""Recover three signals from three microphones that each hear all of them, and draw the result.

Give a file name to save the figure instead of showing it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastfeat as ff

seconds = np.linspace(0, 20, 10_000)
sources = np.column_stack([np.sin(5 * seconds), np.sign(np.sin(3.1 * seconds)), 2 * (1.3 * seconds % 1) - 1])
sources += 0.05 * np.random.default_rng(0).standard_normal(sources.shape)
heard = sources @ np.array([[1, 0.5, 1.5], [1, 2, 1], [1, 1, 2]])

panels = {
    "Sources": sources,
    "Microphones": heard,
    "PCA: uncorrelated, still mixed": ff.PCA().fit_transform(heard),
    "FastICA: unmixed": ff.FastICA(random_state=0).fit_transform(heard),
}
figure, axes = plt.subplots(3, 4, figsize=(13, 5), sharex=True, layout="constrained")
for column, (title, signals) in zip(axes.T, panels.items(), strict=True):
    match = np.abs(ff.correlation(np.hstack([sources, signals]))[:3, 3:]).max(axis=1)
    print(f"{title:32} best correlation with each source: {match.round(3)}")
    column[0].set_title(title)
    column[-1].set_xlabel("seconds")
    for axis, signal in zip(column, signals.T, strict=True):
        axis.plot(seconds[:2500], signal[:2500], linewidth=0.7)

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1])
else:
    plt.show()
