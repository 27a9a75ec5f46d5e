"""Synthetic rows of nine tables, beside sequential CART and a Gaussian copula.

A table gives up to 12,000 rows, of which a third are held out. The small tables are
the first 100, 400 or 1,000 of the same rows.
"""

import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from data import run_parts
from peers.tables import is_label, sample_by_copula, sample_by_trees
from tasks import TABLES, read_table, without_dates

from sklearn_exprbm import ExpRBM, TabularRBM, metrics

Figures = dict[tuple[str, str], float]


def share_of_copies(train: pd.DataFrame, rows: pd.DataFrame) -> float:
    return len(rows.merge(train.drop_duplicates())) / len(rows)


def share_broken(rules: list[str], train: pd.DataFrame, rows: pd.DataFrame) -> float:
    """Give the share of the rows that break any rule, by pandas alone."""
    is_broken = pd.Series(False, rows.index)
    for rule in rules:
        if " <= " in rule:
            lower, upper = rule.split(" <= ")
            is_broken |= rows[lower] > rows[upper]
        elif " determines whether " not in rule:
            key, column = rule.split(" determines ")
            wanted = rows[key].map(train.groupby(key)[column].first())
            is_broken |= (
                wanted.notna() & rows[column].notna() & (wanted != rows[column])
            )
    return is_broken.mean()


def design(rows: pd.DataFrame, train: pd.DataFrame) -> pd.DataFrame:
    """Give standardised numbers, and indicators of the levels in over 5% of the rows.

    The commonest level is the reference, and a missing number is at its mean.
    """
    rows, train = without_dates(rows), without_dates(train)
    columns = {}
    for name, real in train.items():
        if is_label(real):
            shares = real.value_counts(normalize=True).iloc[1:]
            for level in shares.index[shares > 0.05]:
                columns[name, str(level)] = 1.0 * (rows[name] == level)
        elif real.std() > 0:
            columns[name, ""] = ((rows[name] - real.mean()) / real.std()).fillna(0)
    return pd.DataFrame(columns).astype(float)


def share_of_coefficients(
    train: pd.DataFrame, rows: pd.DataFrame, target: str
) -> float:
    """Regress the target on the rest, and compare the coefficients with |t| > 4."""

    def regress(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        X = design(table, train).drop(columns=target, level=0, errors="ignore")
        y = table[target]
        y = y == train[target].mode()[0] if is_label(train[target]) else y
        X, y = (X - X.mean()).to_numpy(), (y - y.mean()).fillna(0).to_numpy(float)
        # The slight ridge is for columns that add up to another.
        inverse = np.linalg.inv(X.T @ X + 1e-3 * len(X) * np.eye(X.shape[1]))
        weights = inverse @ X.T @ y
        return weights, np.sqrt(inverse.diagonal() * (y - X @ weights).var())

    (real, errors), (drawn, _) = regress(train), regress(rows)
    return pd.Series(drawn / real)[abs(real) > 4 * errors].median()


def shares_of_correlations(train: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """Compare the clear correlations: among numbers, and where a label takes part."""
    real, drawn = (design(x, train).corr().fillna(0) for x in (train, rows))
    names, levels = (real.columns.get_level_values(i).to_numpy() for i in (0, 1))
    is_clear = (abs(real) > max(0.3, 4 / len(train) ** 0.5)) & (names[:, None] != names)
    has_label = (levels[:, None] != "") | (levels != "")
    kinds = {"correlations": ~has_label, "with labels": has_label}
    ratios = (drawn / real).to_numpy()
    return pd.Series(
        {k: pd.Series(ratios[is_clear & x]).mean() for k, x in kinds.items()}
    )


def judge(train: pd.DataFrame, test: pd.DataFrame, target: str) -> Figures:
    rbm = TabularRBM(random_state=0).fit(train)
    samples = {
        "TabularRBM": rbm.sample(len(test)),
        "CART": sample_by_trees(train, len(test)),
        "copula": sample_by_copula(train, len(test)),
    }
    figures = {("copies", "held out"): share_of_copies(train, test)}
    for name, rows in samples.items():
        detect = partial(metrics.detection_score, test[: len(train)], rows)
        figures["detection", name] = detect(differences=False)
        figures["with differences", name] = detect()
        figures["coefficients", name] = share_of_coefficients(train, rows, target)
        for kind, share in shares_of_correlations(train, rows).items():
            figures[kind, name] = share
        figures["copying", name] = metrics.copying_score(train, test, rows[:2000])
        figures["copies", name] = share_of_copies(train, rows)
        figures["broken", name] = share_broken(rbm.constraints_, train, rows)
    return dict(sorted(figures.items()))


def quality(n_rows: int, folder: Path | None) -> None:
    figures = {}
    for name in TABLES:
        frame = read_table(name, folder, 12_000)
        cut = len(frame) * 2 // 3
        figures[name] = judge(frame[:cut][:n_rows], frame[cut:], TABLES[name][0])
    table = pd.DataFrame(figures).T
    table = pd.concat([table, table.agg(["mean", "min", "max"])])
    print(table.T.round(3).to_string(), flush=True)


def default_rbm(folder: Path | None) -> None:
    """Give the detection score of an ``ExpRBM``, which is made for features."""
    scores = {}
    for name in TABLES:
        frame = read_table(name, folder, 6000)
        cut = len(frame) * 2 // 3
        rows = ExpRBM(random_state=0).fit(frame[:cut]).sample(len(frame) - cut)
        scores[name] = metrics.detection_score(frame[cut:], rows)
    print(pd.Series(scores).round(3), f"\nmean {pd.Series(scores).mean():.3f}")


def memory(folder: Path | None) -> None:
    rbm = TabularRBM(16, n_iter=1).fit(read_table("california", folder, 4000))
    for n_rows in (200_000, 1_000_000):
        tracemalloc.start()
        size = rbm.sample(n_rows, burn_in=1, thinning=1).memory_usage().sum()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{n_rows:,} rows: output {size / 1e6:.0f} MB, peak {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sizes = {"full": 12_000, "1000": 1000, "400": 400, "100": 100}
    parts = {name: partial(quality, n_rows) for name, n_rows in sizes.items()}
    run_parts(__doc__, parts | {"ExpRBM": default_rbm, "memory": memory})
