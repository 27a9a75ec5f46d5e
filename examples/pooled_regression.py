"""
A pooled regression on incomplete data
======================================

Dropping incomplete rows wastes data and can bias a regression. Imputing once makes the
standard errors too small. Multiple imputation uses every row, and its intervals allow
for what is missing. This example needs statsmodels.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit

from sklearn_exprbm import RBMImputer, multiple_impute

# %%
# The patients are simulated, so we know the true coefficients. Their body mass index
# (BMI) is recorded more often if their blood pressure is high.
rng, n_patients = np.random.default_rng(0), 1000
age = rng.uniform(25, 75, n_patients).round()
smoker = rng.random(n_patients) < 0.3
bmi = (22 + 0.08 * age + rng.normal(0, 4, n_patients)).round(1)
pressure = 70 + 0.5 * age + 1.2 * bmi + 6 * smoker + rng.normal(0, 8, n_patients)
truth = {"age": 0.5, "bmi": 1.2, "smoker": 6.0}

full = pd.DataFrame({"age": age, "bmi": bmi, "smoker": smoker.astype(int)})
full["pressure"] = pressure.round()
is_recorded = rng.random(n_patients) < expit((pressure - 116) / 12)
patients = full.assign(bmi=full["bmi"].where(is_recorded))
print(f"{1 - is_recorded.mean():.0%} of the BMIs are missing.")

FORMULA = "pressure ~ age + bmi + smoker"


def regress(table: pd.DataFrame) -> pd.DataFrame:
    """Give each coefficient, and half the width of its 95% interval."""
    fit = smf.ols(FORMULA, table).fit()
    return pd.DataFrame(
        {"estimate": fit.params, "margin": fit.conf_int()[1] - fit.params}
    )


# %%
# Rubin's rules average the estimates over the completed copies. The variance is the
# mean variance within a copy, plus the variance between the copies.
def pool(copies: list[pd.DataFrame]) -> pd.DataFrame:
    """Give the same as ``regress``, from several completed copies of a table."""
    fits = [smf.ols(FORMULA, copy).fit() for copy in copies]
    estimates = pd.DataFrame([fit.params for fit in fits])
    within = pd.DataFrame([fit.bse**2 for fit in fits]).mean()
    between = (1 + 1 / len(fits)) * estimates.var()
    # Barnard and Rubin (1999) keep the degrees of freedom below those of complete data.
    missing_share = between / (within + between)
    complete = fits[0].df_resid
    observed = (complete + 1) / (complete + 3) * complete * (1 - missing_share)
    degrees_of_freedom = 1 / (missing_share**2 / (len(fits) - 1) + 1 / observed)
    margin = stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(within + between)
    return pd.DataFrame({"estimate": estimates.mean(), "margin": margin})


# %%
# The table that is imputed must include the outcome of the regression. Five copies keep
# this example quick. The default of 20 gives steadier intervals.
results = {
    "nothing missing": regress(full),
    "complete rows only": regress(patients.dropna()),
    "one imputation": regress(RBMImputer(random_state=0).fit_transform(patients)),
    "multiple imputation": pool(
        multiple_impute(patients, n_imputations=5, random_state=0)
    ),
}
for name, result in results.items():
    estimate, margin = result.loc["bmi"]
    print(f"Slope of BMI, {name + ':':21} {estimate:.2f} +- {margin:.2f}")

# %%
# One imputation overstates the slope of BMI, because its values lie too close to the
# regression line. Its interval is also about as narrow as if nothing were missing. The
# dashed lines are the true coefficients.
figure, axes = plt.subplots(1, 3, sharey=True, figsize=(9, 2.6), layout="constrained")
for ax, (column, true_value) in zip(axes, truth.items(), strict=True):
    rows = pd.DataFrame({name: x.loc[column] for name, x in results.items()}).T
    ax.errorbar(rows["estimate"], rows.index, xerr=rows["margin"], fmt="o")
    ax.axvline(true_value, color="grey", linestyle="--")
    ax.set(title=column, xlabel="Coefficient and 95% interval", ylim=(3.5, -0.5))
plt.show()
