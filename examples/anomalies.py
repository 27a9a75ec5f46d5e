"""
Unusual rows, and the cells to blame
====================================

Half of the test rows get one cell from another row. Each such value is ordinary on its
own, and odd only beside the rest of its row.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM, TabularRBM

data = load_breast_cancer()
train, test = train_test_split(data.data, test_size=200, random_state=0)
rng = np.random.default_rng(0)
is_odd = np.arange(200) < 100
culprits = rng.integers(test.shape[1], size=100)
test[np.arange(100), culprits] = rng.choice(train, 100)[np.arange(100), culprits]

# %%
# Every detector has its default parameters. The lower a row's score, the more unusual
# it is.
detectors = {
    "ExpRBM": ExpRBM(random_state=0),
    "TabularRBM": TabularRBM(random_state=0),
    "isolation forest": IsolationForest(random_state=0),
    "neighbours": make_pipeline(StandardScaler(), LocalOutlierFactor(novelty=True)),
}
for name, detector in detectors.items():
    scores = detector.fit(train).score_samples(test)
    print(f"{name:17} ROC AUC {roc_auc_score(is_odd, -scores):.2f}")

# %%
# An RBM splits a row's score among its cells, and the lowest one takes the blame.
rbm = detectors["ExpRBM"]
cells = rbm.score_samples(test, per_cell=True)
is_found = cells[is_odd].argmin(axis=1) == culprits
print(f"The changed cell is the lowest of 30 in {is_found.mean():.0%} of the odd rows.")

# %%
# To see what the model expected in a cell, hide the cell and impute it.
row, column = np.unravel_index(cells.argmin(), cells.shape)
without = test[[row]]
without[0, column] = np.nan
print(
    f"Row {row} has a {data.feature_names[column]} of {test[row, column]:.3g}, "
    f"where the rest of it suggests {rbm.impute(without)[0, column]:.3g}."
)
