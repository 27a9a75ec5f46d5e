"""
A mixed table
=============

A DataFrame of skewed numbers, flags and strings, with empty cells, is fitted as it is.
One model fills the cells in, draws new rows like the old, and gives features.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from sklearn_exprbm import TabularRBM, metrics
from sklearn_exprbm.plotting import TableDisplay

rng, n = np.random.default_rng(0), 2000
size = rng.normal(size=n)
has_garden = size + rng.normal(0, 0.5, n) > 0.3
houses = pd.DataFrame(
    {
        "price": np.exp(12.5 + 0.6 * size + rng.normal(0, 0.2, n)).round(-3),
        "rooms": (3 + size + rng.normal(0, 0.5, n)).round().clip(1, 6).astype(int),
        "kind": np.where(has_garden, rng.choice(["terraced", "detached"], n), "flat"),
        "garden": np.where(has_garden, rng.gamma(2, 80, n).round(), np.nan),
        "sold": rng.choice(pd.bdate_range("2023-01-01", "2024-12-31"), n),
    }
)
train, held_out = houses[:1000], houses[1000:]
rbm = TabularRBM(64, random_state=0).fit(train)

# %%
# Samples have the table's dtypes and its rounding. Flats have no garden, and nothing is
# sold at a weekend. Both scores are 0.5 at best.
rows = rbm.sample(1000)
print(rows.head())
print(f"detection {metrics.detection_score(held_out, rows):.2f}")
print(f"copying {metrics.copying_score(train, held_out, rows):.2f}")
TableDisplay(held_out, rows).plot()
plt.show()

# %%
# Any cells can be given, and missing ones filled in.
print(rbm.sample(3, given={"kind": "detached", "rooms": 5}))
guesses = rbm.impute(held_out.assign(price=np.nan))["price"]
print(
    f"median error of a price: {(guesses / held_out['price'] - 1).abs().median():.0%}"
)

# %%
# The hidden units are features for any other model.
features, is_large = scale(rbm.transform(houses)), size > 0
classifier = LogisticRegression(max_iter=1000).fit(features[:1000], is_large[:1000])
print(f"accuracy {classifier.score(features[1000:], is_large[1000:]):.0%}")
