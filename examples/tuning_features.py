"""
Tuning and explaining a pipeline
================================

An ``ExpRBM`` lets a linear model fit curved relations in a mixed table. This example
tunes the features, and then explains the predictions by the original columns with
scikit-learn's own inspection tools.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_exprbm import ExpRBM

# %%
# The table is simulated, so we know the right explanation. Bicycle hires peak at 22
# degrees, fall with the wind and the rain, and do not depend on the air pressure.
rng, n_days = np.random.default_rng(0), 1500
X = pd.DataFrame(
    {
        "temperature": rng.normal(17, 8, n_days).round(1),
        "wind": rng.gamma(3, 5, n_days).round(),
        "pressure": rng.normal(1013, 8, n_days).round(),
        "sky": pd.Categorical(rng.choice(["sun", "cloud", "rain"], n_days)),
    }
)
comfort = np.exp(-(((X["temperature"] - 22) / 12) ** 2) - X["wind"] / 40)
y = rng.poisson(400 * comfort * np.where(X["sky"] == "rain", 0.5, 1))
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# %%
# The search uses the R2 of the last step. The RBM's own ``score`` cannot choose its
# size, because the largest layer nearly always reconstructs best.
ridge = RidgeCV(np.logspace(-2, 3, 6))
pipeline = make_pipeline(ExpRBM(random_state=0), StandardScaler(), ridge)
grid = {
    "exprbm__n_components": [16, 128],
    "exprbm__hidden_units": ["sharp_softplus", "relu"],
}
search = GridSearchCV(pipeline, grid, cv=2).fit(X_train, y_train)
print("Best:", search.best_params_)
model = search.best_estimator_

one_hot = make_column_transformer(
    (OneHotEncoder(), ["sky"]), remainder=StandardScaler()
)
alternatives = {
    "ridge on the columns": make_pipeline(one_hot, ridge),
    "boosted trees": HistGradientBoostingRegressor(random_state=0),
}
print(f"Test R2 of ridge on RBM features: {model.score(X_test, y_test):.2f}")
for name, other in alternatives.items():
    print(f"Test R2 of {name}: {other.fit(X_train, y_train).score(X_test, y_test):.2f}")

# %%
# The pipeline takes the original table, so scikit-learn's tools explain it by the
# original columns. They recover the peak, and find that the pressure does not matter.
importances = permutation_importance(model, X_test, y_test, random_state=0)
figure, axes = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
axes[0].barh(X.columns, importances.importances_mean, xerr=importances.importances_std)
axes[0].set(xlabel="Fall in R2 when the column is shuffled")
PartialDependenceDisplay.from_estimator(
    model, X_test, ["temperature", "wind"], grid_resolution=25, ax=axes[1:]
)
axes[1].set(ylabel="Predicted hires")
axes[2].set(ylabel="Predicted hires")
plt.show()
