"""Synthetic rows of nine tables, beside sequential CART and a Gaussian copula.

A table gives up to 12,000 rows, of which a third are held out. The small tables are
the first 100 or 400 of the same rows.
"""

import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from data import run_parts
from peers.tables import sample_by_copula, sample_by_trees
from tasks import TABLES, read_table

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
        else:
            key, column = rule.split(" determines ")
            wanted = rows[key].map(train.groupby(key)[column].first())
            is_broken |= (
                wanted.notna() & rows[column].notna() & (wanted != rows[column])
            )
    return is_broken.mean()


def judge(train: pd.DataFrame, test: pd.DataFrame) -> Figures:
    rbm = TabularRBM(random_state=0).fit(train)
    samples = {
        "TabularRBM": rbm.sample(len(test)),
        "CART": sample_by_trees(train, len(test)),
        "copula": sample_by_copula(train, len(test)),
    }
    figures = {("copies", "held out"): share_of_copies(train, test)}
    for name, rows in samples.items():
        figures["detection", name] = metrics.detection_score(test[: len(train)], rows)
        figures["copying", name] = metrics.copying_score(train, test, rows[:2000])
        figures["copies", name] = share_of_copies(train, rows)
        figures["broken", name] = share_broken(rbm.constraints_, train, rows)
    return dict(sorted(figures.items()))


def quality(n_rows: int, folder: Path | None) -> None:
    figures = {}
    for name in TABLES:
        frame = read_table(name, folder, 12_000)
        cut = len(frame) * 2 // 3
        figures[name] = judge(frame[:cut][:n_rows], frame[cut:])
    table = pd.DataFrame(figures).T
    table.loc["mean"], table.loc["worst"] = table.mean(), table.max()
    print(table.round(3).to_string(), flush=True)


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
    sizes = {"full": 12_000, "400": 400, "100": 100}
    parts = {name: partial(quality, n_rows) for name, n_rows in sizes.items()}
    run_parts(__doc__, parts | {"ExpRBM": default_rbm, "memory": memory})
