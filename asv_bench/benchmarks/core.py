"""Time, peak memory and accuracy of each method, to follow from commit to commit."""

import numpy as np

import subspacemiss as sm

from .data import Shape, generate, generate_sparse
from .jobs import prepare

_MAIN_JOBS = ["covariance", "fit_rnsc", "predict RNSC", "complete", "impute", "fit_ppca", "fit"]


class Functions:
    params, param_names = ([*_MAIN_JOBS, "predict"], [0.2, 0.9]), ("job", "observed")

    def setup(self, job, observed):
        self.job = prepare(job, generate(Shape(observed=observed)))
        self.job.ours(self.job.X)  # Compilation stays out of the figure.

    def time_call(self, job, observed):
        self.job.ours(self.job.X)

    def peakmem_call(self, job, observed):
        self.job.ours(self.job.X)


class Sparse:
    def setup(self):
        self.S = generate_sparse(20_000, 2000, observed=0.02)
        self.time_covariance(), self.time_complete()

    def time_covariance(self):
        sm.covariance(self.S, center=False)

    def time_complete(self):
        sm.complete(self.S, penalty=20)

    def peakmem_complete(self):
        self.time_complete()


class MCDA:
    def setup(self):
        self.X, y, _, _ = generate(Shape(100, 4000, 3, observed=0.3))
        self.y = np.ma.array(y, mask=np.arange(len(y)) >= len(y) // 2)
        self.time_fit()

    def time_fit(self):
        sm.fit_mcda(self.X, self.y)

    def peakmem_fit(self):
        self.time_fit()


class Explain:
    """For one row. Eight columns are exact, thirty are sampled, and 3,000 are screened first."""

    params, param_names = ([8, 30, 3000],), ("columns",)

    def setup(self, columns):
        rows = 100 if columns > 1000 else 1000
        X, y, _, _ = generate(Shape(rows, columns, 2, 5, observed=0.9))
        X[:, 0] *= 1 + 3 * y  # This and the gaps give the trees something to find.
        X[X < -2] = np.nan
        self.model, self.row = sm.fit(X[1:], y[1:]), X[:1]
        self.time_row(columns)

    def time_row(self, columns):
        sm.explain(self.model, self.row)

    def peakmem_row(self, columns):
        self.time_row(columns)

    def track_sampling_error(self, columns):
        first, *others = (sm.explain(self.model, self.row, rng=seed) for seed in range(9))
        return np.linalg.norm(first - np.mean(others, axis=0)) / (np.linalg.norm(first) or 1)

    track_sampling_error.unit = "relative error"


class Errors:
    """asv takes a rise for a regression, so accuracy is tracked as an error."""

    params, param_names = (
        (["fit", "fit_ppca", "fit_rnsc", "fit_mcda"], [0.1, 0.3]),
        ("fit", "observed"),
    )

    def track_error(self, fit, observed):
        X, y, _, _ = generate(Shape(2000, 100, observed=observed))
        half = len(X) // 2
        return np.mean(sm.predict(getattr(sm, fit)(X[:half], y[:half]), X[half:]) != y[half:])

    track_error.unit = "share wrong"


class Fill:
    params, param_names = ([0.1, 0.5],), ("observed",)

    def track_error(self, observed):
        X, _, truth, _ = generate(Shape(2000, 200, 1, observed=observed))
        return np.sqrt(np.mean((sm.impute(sm.complete(X), X) - truth)[np.isnan(X)] ** 2))

    track_error.unit = "RMS error"
