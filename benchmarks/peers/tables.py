"""The usual ways to sample and to fill in a table, on columns coded as numbers."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


def is_label(column: pd.Series) -> bool:
    return column.dtype.kind not in "iufM"


def coded(frame: pd.DataFrame) -> np.ndarray:
    """Count off each column's values in order, with -1 for a missing one."""
    return np.column_stack([pd.factorize(frame[x], sort=True)[0] for x in frame])


def _rows_at(frame: pd.DataFrame, donors: np.ndarray) -> pd.DataFrame:
    """Take each cell from a row of the frame."""
    cells = zip(frame, donors.T, strict=True)
    return pd.DataFrame({x: frame[x].iloc[rows].array for x, rows in cells})


def sample_by_trees(frame: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Draw each column from a leaf of a tree on the earlier ones, as synthpop does."""
    rng, X = np.random.default_rng(0), coded(frame)
    donors = rng.integers(len(X), size=(n_rows, X.shape[1]))
    for j in range(1, X.shape[1]):
        label = is_label(frame.iloc[:, j])
        kind = DecisionTreeClassifier if label else DecisionTreeRegressor
        tree = kind(min_samples_leaf=5, random_state=0).fit(X[:, :j], X[:, j])
        leaves = tree.apply(X[:, :j])
        wanted = tree.apply(np.take_along_axis(X[:, :j], donors[:, :j], axis=0))
        order = leaves.argsort()
        ends = (leaves[order].searchsorted(wanted, side) for side in ("left", "right"))
        donors[:, j] = order[rng.integers(*ends)]
    return _rows_at(frame, donors)


def sample_by_copula(frame: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Draw correlated normal scores, and take each column's value at that rank."""
    rng, X = np.random.default_rng(0), coded(frame)
    order = (X + rng.random(X.shape)).argsort(axis=0)
    scores = stats.norm.ppf((order.argsort(axis=0) + 0.5) / len(X))
    drawn = rng.multivariate_normal(np.zeros(X.shape[1]), np.corrcoef(scores.T), n_rows)
    ranks = (stats.norm.cdf(drawn) * len(X)).astype(int).clip(max=len(X) - 1)
    return _rows_at(frame, np.take_along_axis(order, ranks, axis=0))


def by_usual_values(table: pd.DataFrame) -> pd.DataFrame:
    usual = {x: c.mode()[0] if is_label(c) else c.mean() for x, c in table.items()}
    return table.fillna(usual)


def by_miceforest(table: pd.DataFrame) -> pd.DataFrame:
    """Run three iterations. Without mean matching it gives its best estimates."""
    from miceforest import ImputationKernel

    labels = {x: "category" for x in table if is_label(table[x])}
    plain = table.astype(labels).reset_index(drop=True)
    plain.columns = [f"x{j}" for j in range(table.shape[1])]
    kernel = ImputationKernel(plain, mean_match_candidates=0, random_state=0)
    kernel.mice(3, num_threads=1)
    return kernel.complete_data().set_axis(table.columns, axis=1).set_axis(table.index)


def by_iterative_imputer(table: pd.DataFrame) -> pd.DataFrame:
    """Impute the numbers from each other, and give labels their commonest level."""
    numbers, filled = table.select_dtypes("number"), by_usual_values(table)
    scaled = (numbers - numbers.mean()) / numbers.std()
    scaled[:] = IterativeImputer(keep_empty_features=True).fit_transform(scaled)
    filled[numbers.columns] = scaled * numbers.std() + numbers.mean()
    return filled
