"""
A mixed table
=============

A DataFrame of numbers, flags and strings, with empty cells, is fitted as it is. The
model fills the cells in, and draws new rows like the old.
"""

import numpy as np
from sklearn.datasets import load_wine

from sklearn_exprbm import ExpRBM

wine = load_wine(as_frame=True).frame
whole = wine[["alcohol", "flavanoids", "color_intensity", "proline"]].assign(
    magnesium=wine["magnesium"].astype("Int64"),
    is_sharp=(wine["malic_acid"] > 2).astype("boolean"),
    cultivar=wine["target"].map({0: "first", 1: "second", 2: "third"}),
)
is_hidden = np.random.default_rng(0).random(whole.shape) < 0.1
table = whole.mask(is_hidden)

rbm = ExpRBM(64, random_state=0).fit(table)
print(rbm.visible_units_)

# %%
# Fill the empty cells.
filled = rbm.impute(table)
is_right = (filled["cultivar"] == whole["cultivar"])[table["cultivar"].isna()]
print(f"{is_right.sum()} of {len(is_right)} hidden cultivars are filled in rightly")

# %%
# Samples have the table's dtypes. Any cells can be given.
print(rbm.sample(4).round(2))
print(rbm.sample(4, given={"cultivar": "third"}).round(2))
