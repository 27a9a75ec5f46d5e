"""Draw the results that ``speed.py --save`` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

TITLES = {
    "defaults": "Binary MNIST, ExpRBM's defaults",
    "mnist-100": "Binary MNIST, plain PCD",
    "gibbs": "Gibbs steps, 100 chains",
    "dense-784": "784 Gaussian columns, one epoch",
}

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("results", type=Path)
    options.add_argument("image", type=Path)
    arguments = options.parse_args()
    results = json.loads(arguments.results.read_text())
    figure, axes = plt.subplots(2, 2, figsize=(9, 5), layout="constrained")
    for ax, (race, title) in zip(axes.flat, TITLES.items(), strict=True):
        ranked = sorted(results[race].items(), key=lambda item: np.median(item[1]))
        for name, ratios in ranked:
            median = np.median(ratios)
            spread = [[median - min(ratios)], [max(ratios) - median]]
            colour = "tab:blue" if name == "ExpRBM" else "silver"
            ax.bar_label(ax.barh(name, median, xerr=spread, color=colour), fmt=" %.2f")
        ax.set(
            title=title, xlabel=f"speed, as a multiple of {next(iter(results[race]))}"
        )
        ax.margins(x=0.15)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(arguments.image, dpi=100)
