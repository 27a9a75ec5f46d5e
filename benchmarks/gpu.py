"""3,072 x 1,000 on a GPU, against a plain eager PyTorch loop on the same card."""

from functools import partial

import numpy as np
from peers import with_torch
from timing import run, speeds

from sklearn_exprbm import ExpRBM


def main(device: str = "cuda", n_rows: int = 20_000, n_epochs: int = 100) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 32)) @ rng.normal(size=(32, 3072))
    X = (X / X.std(axis=0)).astype(np.float32)
    for batch_size in (100, 1000):
        rbm = ExpRBM(1000, batch_size=batch_size, n_iter=n_epochs, device=device)
        race = {
            "ExpRBM": partial(rbm.fit, X),
            "eager": with_torch.gaussian(X, 1000, batch_size, device, n_epochs),
        }
        run(race, n_rounds=1)  # CUDA and its libraries start up
        ratios = 1 / speeds(run(race, n_rounds=3))["eager"]
        print(f"batch {batch_size}: {ratios.round(2)} times the eager loop's speed")


if __name__ == "__main__":
    main()
