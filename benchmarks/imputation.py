"""Missing cells of tables: the bias and error of estimates, and the honesty of draws.

Of the cells of up to 4,000 rows, 30% are hidden: completely at random (MCAR), or more
often where one column that stays known is large (MAR). miceforest needs its own extra.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from data import run_parts
from peers.tables import by_iterative_imputer, by_miceforest, by_usual_values, is_label
from scipy import optimize, special, stats
from tasks import TABLES, read_table, without_dates

from sklearn_exprbm import RBMImputer, multiple_impute

Imputer = Callable[[pd.DataFrame], pd.DataFrame]
N_COPIES = 5


def hide(
    frame: pd.DataFrame, kind: str, share: float = 0.3, seed: int = 0
) -> pd.DataFrame:
    """Mark the cells to hide. Under MAR the best connected number decides."""
    chances = pd.DataFrame(share, frame.index, frame.columns)
    if kind == "MAR":
        ranks = frame.select_dtypes("number").dropna(axis=1).rank()
        driver = ranks.corr().abs().mean().idxmax()
        odds = 1.5 * stats.norm.ppf(ranks[driver] / (len(frame) + 1))
        shift = optimize.brentq(lambda x: special.expit(odds + x).mean() - share, -9, 9)
        chances[:] = np.tile(special.expit(odds + shift)[:, None], frame.shape[1])
        chances[driver] = 0.0
    return frame.notna() & (np.random.default_rng(seed).random(frame.shape) < chances)


def judge(truth: pd.DataFrame, hidden: pd.DataFrame, filled: pd.DataFrame) -> pd.Series:
    """Average each column's figures. Errors are in the column's deviations."""
    figures = []
    for name in truth.columns[hidden.any() & (truth.nunique() > 1)]:
        ours, theirs = filled[name][hidden[name]], truth[name][hidden[name]]
        if is_label(truth[name]):
            figures.append({"accuracy": (ours.astype(object) == theirs).mean()})
        else:
            errors = (ours - theirs) / truth[name].std()
            figures.append(
                {"bias": abs(errors.mean()), "RMSE": (errors**2).mean() ** 0.5}
            )
    return pd.DataFrame(figures).mean()


def by_rbm(table: pd.DataFrame) -> pd.DataFrame:
    return RBMImputer(random_state=0).fit_transform(table)


def by_complete_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Fit on the tenth of the rows with the fewest gaps, if fewer are complete."""
    gaps = table.isna().sum(axis=1)
    rows = table[gaps <= gaps.quantile(0.1)]
    return RBMImputer(random_state=0).fit(rows).transform(table)


CONTESTANTS: dict[str, Imputer] = {
    "RBMImputer": by_rbm,
    "complete rows": by_complete_rows,
    "miceforest": by_miceforest,
    "IterativeImputer": by_iterative_imputer,
    "means": by_usual_values,
}


def frames(folder: Path | None) -> dict[str, pd.DataFrame]:
    return {name: without_dates(read_table(name, folder, 4000)) for name in TABLES}


def estimates(kind: str, folder: Path | None, share: float = 0.3) -> None:
    figures = {}
    for name, truth in frames(folder).items():
        hidden = hide(truth, kind, share)
        for title, fill in CONTESTANTS.items():
            start = time.perf_counter()
            filled = fill(truth.mask(hidden))
            seconds = time.perf_counter() - start
            figures[title, name] = {**judge(truth, hidden, filled), "seconds": seconds}
    table = pd.DataFrame(figures).T
    print(table.unstack(0)[["bias", "RMSE"]].round(3).to_string())
    print(table.groupby(level=0).mean().round(3).to_string(), flush=True)


def slope(frame: pd.DataFrame, x: str, y: str) -> float:
    return frame[x].cov(frame[y]) / frame[x].var()


def draws(folder: Path | None) -> None:
    """Give the coverage of 90% intervals, and drawn slopes over the true ones."""
    figures = {}
    for name, truth in frames(folder).items():
        numbers = truth.select_dtypes("number").columns
        correlations = truth[numbers].corr()
        pairs = [
            (x, y)
            for x in numbers
            for y in numbers
            if x != y and abs(correlations[x][y]) > 0.3
        ]
        for kind in ("MCAR", "MAR"):
            hidden = hide(truth, kind)
            table = truth.mask(hidden)
            imputer = RBMImputer(sample_posterior=True, random_state=0)
            drawn = imputer.fit_transform(table)
            ratios = [slope(drawn, *x) / slope(truth, *x) for x in pairs]
            low, high = (
                imputer.rbm_.impute(table[:200], quantile=q)[numbers]
                for q in (0.05, 0.95)
            )
            some, is_hidden = truth[numbers][:200], hidden[numbers][:200].to_numpy()
            is_inside = ((low <= some) & (some <= high)).to_numpy()
            # An interval that ends on a common value covers more than it must.
            is_smooth = (some.nunique() > 100).to_numpy()
            figures[kind, name] = {
                "slopes": np.mean(ratios),
                "coverage": is_inside[is_hidden].mean(),
                "of continuous columns": is_inside[is_hidden & is_smooth].mean(),
            }
    table = pd.DataFrame(figures).T.unstack(0)
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string(), flush=True)


def simulate(seed: int, steepness: float, n_rows: int = 500) -> pd.DataFrame:
    """Make a table in which every coefficient of y and of the logit of b is 0.5.

    About 30% of z, y and b are missing. The log odds of that rise with x at some
    ``steepness``, and 0 is MCAR.
    """
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, n_rows))
    y = 0.5 * (x + z + x**2 + x * z) + noise
    b = 1.0 * (rng.random(n_rows) < special.expit(0.5 * (x + z)))
    is_hidden = rng.random((n_rows, 3)) < special.expit(steepness * x - 1)[:, None]
    table = pd.DataFrame({"x": x, "z": z, "y": y, "b": b})
    return table.mask(np.c_[np.zeros(n_rows, bool), is_hidden])


def coefficients(copy: pd.DataFrame) -> pd.DataFrame:
    fits = {
        "linear": smf.ols("y ~ x + z + I(x ** 2) + x:z", copy).fit(),
        "logit": smf.logit("b ~ x + z", copy).fit(disp=False),
    }
    found = {
        k: pd.DataFrame(
            {"value": x.params, "variance": x.bse**2, "freedom": x.df_resid}
        )
        for k, x in fits.items()
    }
    return pd.concat(found).drop("Intercept", level=1)


def copies_by_rbm(table: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    return multiple_impute(table, n_imputations=N_COPIES, random_state=seed)


def copies_by_miceforest(table: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    from miceforest import ImputationKernel

    kernel = ImputationKernel(table, num_datasets=N_COPIES, random_state=seed)
    kernel.mice(3, num_threads=1)
    return [kernel.complete_data(i) for i in range(N_COPIES)]


def pool(copies: list[pd.DataFrame]) -> pd.DataFrame:
    """Give each coefficient's error, and whether its 95% interval holds the truth."""
    found = pd.concat(map(coefficients, copies)).groupby(level=[0, 1])
    within = found["variance"].mean()
    between = (1 + 1 / N_COPIES) * found["value"].var()
    # These are the degrees of freedom of Barnard and Rubin (1999).
    missing_share = between / (within + between)
    complete = found["freedom"].mean()
    observed = (complete + 1) / (complete + 3) * complete * (1 - missing_share)
    freedom = 1 / (missing_share**2 / (N_COPIES - 1) + 1 / observed)
    errors = found["value"].mean() - 0.5
    reach = stats.t.ppf(0.975, freedom) * np.sqrt(within + between)
    return pd.DataFrame({"bias": errors, "coverage": abs(errors) < reach})


def pooled(steepness: float, folder: Path | None, n_tables: int = 100) -> None:
    """Count how often intervals by Rubin's rules hold the true coefficients."""
    for impute in (copies_by_rbm, copies_by_miceforest):
        seeds = range(n_tables)
        tables = [pool(impute(simulate(seed, steepness), seed)) for seed in seeds]
        means = pd.concat(tables).groupby(level=[0, 1]).mean()
        print(impute.__name__, means.round(3), sep="\n", flush=True)


def shares(folder: Path | None) -> None:
    """Give the RMSE as more and more cells are hidden."""
    figures = {}
    for name, truth in frames(folder).items():
        for share in (0.3, 0.5, 0.7, 0.9):
            hidden = hide(truth, "MCAR", share)
            for title in ("RBMImputer", "means"):
                filled = CONTESTANTS[title](truth.mask(hidden))
                figures[name, title, share] = judge(truth, hidden, filled)["RMSE"]
    table = pd.Series(figures).unstack([1, 2])
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {kind: partial(estimates, kind) for kind in ("MCAR", "MAR")}
    parts |= {"pooled_MCAR": partial(pooled, 0), "pooled_MAR": partial(pooled, 1)}
    run_parts(__doc__, parts | {x.__name__: x for x in (draws, shares)})
