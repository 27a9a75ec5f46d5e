"""
Recommendations from ratings
============================

From (user, item, rating) triples to a user's ten best unseen items. The matrix stays
sparse, and training reads only the ratings that were given.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from sklearn_exprbm import ExpRBM

rng = np.random.default_rng(0)
tastes, traits = rng.normal(size=(3000, 4)), rng.normal(0, 0.5, (500, 4))
liking = 3 + rng.normal(0, 0.4, 500) + tastes @ traits.T
stars = np.rint(liking + rng.normal(0, 0.5, liking.shape)).clip(1, 5)
users, films = np.nonzero(rng.random(stars.shape) < 0.06)
ratings = pd.DataFrame(
    {"user": users, "item": [f"film {i}" for i in films], "stars": stars[users, films]}
)

# %%
# Each user is a row and each item a column. SciPy would add up repeated pairs, so only
# the latest is kept.
ratings = ratings.drop_duplicates(["user", "item"], keep="last")
ratings["row"], user_names = pd.factorize(ratings["user"])
ratings["column"], item_names = pd.factorize(ratings["item"])
train, test = train_test_split(ratings, test_size=0.1, random_state=0)
shape = len(user_names), len(item_names)
X = csr_array((train["stars"], (train["row"], train["column"])), shape)

rbm = ExpRBM(32, missing_values="absent", random_state=0).fit(X)

# %%
# ``impute`` fills whole rows, so a large matrix is passed a slice at a time.
predictions = rbm.impute(X)[test["row"], test["column"]]
item_means = test["column"].map(train.groupby("column")["stars"].mean())
for name, prediction in [("item means", item_means), ("ExpRBM", predictions)]:
    print(f"RMSE of {name}: {root_mean_squared_error(test['stars'], prediction):.2f}")

plt.boxplot([predictions[test["stars"] == n] for n in range(1, 6)], showfliers=False)
plt.xlabel("Held-out stars")
plt.ylabel("Predicted stars")
plt.show()


# %%
# The best items that a user has not rated. A new user needs no refit.
def best_unseen(row: csr_array) -> pd.Series:
    """Rank the items that this one row does not store."""
    predicted = pd.Series(rbm.impute(row)[0], item_names)
    return predicted.drop(item_names[row.indices]).nlargest(10).round(2)


print(best_unseen(X[[user_names.get_loc(42)]]))

liked = pd.Series({"film 3": 5, "film 14": 5, "film 15": 1, "film 92": 2, "film 65": 4})
columns = item_names.get_indexer(liked.index)
new_user = csr_array((liked, ([0] * len(liked), columns)), (1, len(item_names)))
print(best_unseen(new_user))
