"""
Sharing a synthetic table
=========================

This example goes from a private CSV file to a synthetic one, with the checks that
justify sharing it. The checks are evidence, and not a guarantee of privacy.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from sklearn_exprbm import TabularRBM, metrics
from sklearn_exprbm.plotting import TableDisplay

# %%
# A simulated file of hospital stays stands in for your own. Only one patient has the
# diagnosis "rabies", which would identify that patient.
rng, n = np.random.default_rng(0), 2000
age = rng.normal(60, 16, n).clip(18, 95).round().astype(int)
ward = rng.choice(["A", "B", "C", "D"], n)
days = rng.poisson(np.exp(age / 40) * np.where(ward == "A", 2, 1))
admitted = rng.choice(pd.date_range("2023-01-01", "2024-12-31"), n)
has_surgery = rng.random(n) < np.where(ward == "A", 0.8, 0.2)
stays = pd.DataFrame(
    {
        "patient": [f"P{i:05}" for i in range(n)],
        "age": age,
        "diagnosis": np.where(age + rng.normal(0, 15, n) > 65, "heart", "injury"),
        "ward": ward,
        "building": np.where(np.isin(ward, ["A", "B"]), "north", "south"),
        "admitted": admitted,
        "discharged": admitted + pd.to_timedelta(days, "D"),
        "surgery_minutes": np.where(has_surgery, rng.gamma(4, 25, n).round(), np.nan),
        "cost": ((days + 1 + 4 * has_surgery) * rng.lognormal(6, 0.3, n)).round(2),
    }
)
stays.loc[0, "diagnosis"] = "rabies"
folder = tempfile.TemporaryDirectory()
private_file, shared_file = (Path(folder.name, x) for x in ("real.csv", "shared.csv"))
stays.to_csv(private_file, index=False)

# %%
# Drop the identifiers, and hold out real rows for the checks. Then read the rules that
# the model has found, since every synthetic row will obey them.
real = pd.read_csv(private_file, parse_dates=["admitted", "discharged"])
real = real.drop(columns="patient")
train, held_out = train_test_split(real, test_size=0.5, shuffle=False)
rbm = TabularRBM(random_state=0).fit(train)
print("Rules:", rbm.constraints_)

synthetic = rbm.sample(len(real))
print(synthetic.head().to_string())

# %%
# **Are the rows realistic?** Boosted trees try to tell them from real rows, and an AUC
# of 0.5 means that they cannot. Check the figures that your readers will compute, too.
# Here the averages are kept, while the correlations are somewhat weaker.
print(f"Detection AUC: {metrics.detection_score(held_out, synthetic):.2f}")


def summarize(table: pd.DataFrame) -> dict[str, float]:
    """Compute some figures that a reader of the table might want."""
    days = (table["discharged"] - table["admitted"]).dt.days
    return {
        "mean days": days.mean(),
        "shortest stay": days.min(),
        "median cost": table["cost"].median(),
        "share with surgery": table["surgery_minutes"].notna().mean(),
        "correlation of age and days": days.corr(table["age"]),
        "correlation of cost and days": days.corr(table["cost"]),
    }


tables = {"training": train, "held out": held_out, "synthetic": synthetic}
print(pd.DataFrame({name: summarize(x) for name, x in tables.items()}).round(2))

columns = ["age", "ward", "surgery_minutes", "cost"]
TableDisplay(held_out, synthetic, columns=columns).plot()
plt.show()

# %%
# **Do they give anyone away?** A copying score of 0.5 means that they are no nearer to
# the training rows than to other real rows. The score varies by a few hundredths by
# chance, so compare it with that of shuffled columns, which copy no row. A training
# row's exact cost should appear only by chance.
shuffled = train.apply(lambda column: rng.permutation(column.to_numpy()))
print(f"Copying score: {metrics.copying_score(train, held_out, synthetic):.2f}")
print(f"For shuffled columns: {metrics.copying_score(train, held_out, shuffled):.2f}")
print("Copies of training rows:", len(synthetic.merge(train)))
print("Rows with the rare diagnosis:", (synthetic["diagnosis"] == "rabies").sum())
for name in ("held out", "synthetic"):
    share = tables[name]["cost"].isin(train["cost"]).mean()
    print(f"Costs that match a training row's, {name}: {share:.1%}")

# %%
# Share the very rows that you have checked.
synthetic.to_csv(shared_file, index=False)
print(*shared_file.read_text().splitlines()[:3], sep="\n")
folder.cleanup()
