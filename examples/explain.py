"""Why one tumour was called malignant, with 30% of the measurements missing."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

import subspacemiss as sm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--picture", default="explain.png", help="where to save the result")
picture = parser.parse_args().picture

data, rng = load_breast_cancer(), np.random.default_rng(0)
order = rng.permutation(len(data.target))
X, y, names = data.data[order], data.target_names[data.target[order]], data.feature_names
X[rng.random(X.shape) < 0.3] = np.nan

model = sm.fit(X[:400], y[:400])
shares = sm.explain(model, X[400:], label="malignant")

risks = sm.predict_proba(model, X[400:])[:, model.classes.tolist().index("malignant")]
case = np.abs(risks - 0.9).argmin()
prior = np.mean(y[:400] == "malignant")
print(model)
print(f"the shares of case {case} sum to {shares[case].sum():.2f}")

figure, (one, every) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
ranked = np.abs(shares[case]).argsort()
rest, top = ranked[:-10], ranked[-10:]
bars = np.r_[shares[case, rest].sum(), shares[case, top]]
cells = [f"{names[j]} = {X[400 + case, j]:.4g}".replace("= nan", "is missing") for j in top]
one.barh([f"{len(rest)} other cells", *cells], bars, color=np.where(bars > 0, "C3", "C0"))
one.axvline(0, color="black", linewidth=0.8)
one.set(
    title=f"One case: from {prior:.0%} to {risks[case]:.0%} malignant",
    xlabel="share of the log odds",
)
importance = np.abs(shares).mean(axis=0)
top = importance.argsort()[-11:]
every.barh(names[top], importance[top], color="gray")
every.set(title=f"All {len(shares)} new cases", xlabel="mean absolute share")
figure.savefig(picture)
