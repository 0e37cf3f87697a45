"""Hold `model.error` and the probabilities against what happens on new rows.

Prints a Markdown table. Each line is the mean over several generated tables.
"""

from typing import NamedTuple

import numpy as np

import subspacemiss as sm

NEW_ROWS = 10_000


class Case(NamedTuple):
    rows: int
    columns: int = 20
    shift: float = 0.5
    share: float = 0.5
    observed: float = 0.6
    observed_later: float | None = None
    replicates: int = 1
    told_of_groups: bool = True
    repeats: int = 5


CASES = {
    "30 rows of noise": Case(30, shift=0, repeats=60),
    "30 rows": Case(30, repeats=60),
    "1,000 rows": Case(1000),
    "3,000 rows, a class of 3%": Case(3000, share=0.03),
    "100,000 rows, a class of 0.2%": Case(100_000, shift=0.8, share=0.002, repeats=3),
    "40,000 rows of 2,000 columns, 1% observed": Case(40_000, 2000, 0.4, observed=0.01, repeats=2),
    "100 subjects x 4 replicates, with `groups`": Case(400, replicates=4, repeats=20),
    "The same without `groups`": Case(400, replicates=4, told_of_groups=False, repeats=20),
    "90% observed, then 20%": Case(1000, observed=0.9, observed_later=0.2),
    "20% observed, then 100%": Case(1000, observed=0.2, observed_later=1),
}


def generate(case, rng):
    """Two classes that share three factors. A subject's replicates differ by a little noise."""
    loadings = rng.normal(size=(3, case.columns)) / np.sqrt(3)
    signs = rng.choice([-1, 1], case.columns)

    def draw(n, observed, replicates):
        y = rng.random(n // replicates) < case.share
        X = rng.normal(size=(len(y), 3)) @ loadings + rng.normal(size=(len(y), case.columns))
        X = (X + case.shift * np.outer(y, signs)).repeat(replicates, axis=0)
        X += 0.3 * rng.normal(size=X.shape)
        return np.where(rng.random(X.shape) < observed, X, np.nan), y.repeat(replicates)

    later = case.observed_later or case.observed
    return *draw(case.rows, case.observed, case.replicates), *draw(NEW_ROWS, later, 1)


def measure(case, rng):
    X, y, X_new, y_new = generate(case, rng)
    groups = np.arange(len(y)) // case.replicates
    model = sm.fit(X, y, groups=groups if case.replicates > 1 and case.told_of_groups else None)
    P = sm.predict_proba(model, X_new)[:, 1]
    # The gap between probability and frequency, over ten bins of equal counts.
    bins = P.argsort().argsort() * 10 // len(P)
    gap = np.abs(np.bincount(bins, P - y_new)).sum() / len(P)
    return model.error, np.mean((P > 0.5) != y_new), gap, P.mean(), y_new.mean()


if __name__ == "__main__":
    print("| Table | `error` | True error | Calibration error | Mean probability | True share |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, case in CASES.items():
        rng = np.random.default_rng(0)
        means = np.mean([measure(case, rng) for _ in range(case.repeats)], axis=0)
        cells = [f"{100 * mean:.{1 if mean > 0.01 else 2}f}" for mean in means]
        print("|", " | ".join([name, *cells]), "|", flush=True)
