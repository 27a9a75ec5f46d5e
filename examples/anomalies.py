"""
Anomalies, and the columns to blame
===================================

Half of the test rows get one cell from another row. Each such value is ordinary on its
own, and odd only beside the rest of its row.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM, metrics

data = load_breast_cancer()
train, test = train_test_split(data.data, test_size=200, random_state=0)
rng = np.random.default_rng(0)
is_odd = np.arange(200) < 100
culprits = rng.integers(test.shape[1], size=100)
test[np.arange(100), culprits] = rng.choice(train, 100)[np.arange(100), culprits]

# %%
# Each method gives an error for every cell. The RBM's can come from a reconstruction,
# or from predicting each column in turn from the others. Gaussian units on every column
# suit these nearly linear relations.
rbm = ExpRBM(32, visible_units="gaussian", random_state=0).fit(train)
scaler = StandardScaler().fit(train)
known, scaled = scaler.transform(train), scaler.transform(test)

predicted = np.empty_like(test)
for j in range(test.shape[1]):
    without = test.copy()
    without[:, j] = np.nan
    predicted[:, j] = rbm.impute(without)[:, j]

pca = PCA(0.95).fit(known)
neighbours = NearestNeighbors().fit(known).kneighbors(scaled, return_distance=False)
cell_errors = {
    "RBM, reconstruction": metrics.reconstruction_error(rbm, test, per_cell=True),
    "RBM, prediction": (scaler.transform(predicted) - scaled) ** 2,
    "PCA": (pca.inverse_transform(pca.transform(scaled)) - scaled) ** 2,
    "nearest neighbours": (known[neighbours].mean(axis=1) - scaled) ** 2,
}

# %%
# A row is as odd as its worst cell, which takes the blame.
print(f"{'':20} ROC AUC  culprit found")
for name, errors in cell_errors.items():
    auc = roc_auc_score(is_odd, errors.max(axis=1))
    found = (errors[is_odd].argmax(axis=1) == culprits).mean()
    print(f"{name:20} {auc:7.2f}  {found:.0%}")

errors = cell_errors["RBM, prediction"]
row, column = np.unravel_index(errors.argmax(), errors.shape)
print(
    f"Row {row} has a {data.feature_names[column]} of {test[row, column]:.3g}, "
    f"where the rest of it suggests {predicted[row, column]:.3g}."
)
