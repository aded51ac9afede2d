"""A response as a linear function of some predictors, over and above some controls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.interpolate import BSpline

from rnng.errors import InputError
from rnng.statistics.intervals import mean_interval

_FOLDS, _NEIGHBOURS = 10, 10
_SPLINE_KNOTS, _CURVE_POINTS = (0.25, 0.5, 0.75), 60


@dataclass
class Regression:
    """All of these have an entry for each observation, in the order of the words."""

    response: np.ndarray
    predictors: pd.DataFrame
    controls: pd.DataFrame
    word: np.ndarray  # numbered from 0
    participant: np.ndarray  # likewise; each has an intercept

    def __post_init__(self) -> None:
        needed = 5 * (2 + self.predictors.shape[1] + self.controls.shape[1])
        if (n_words := len(np.unique(self.word))) < needed:
            raise InputError(
                f"Only {n_words} words have a response and every predictor at every lag: give "
                f"at least {needed}, or fewer lags."
            )
        self._x = np.hstack([self.predictors.to_numpy(float), self.controls.to_numpy(float)])
        centred, n = self._centred(self._x)[0], self.predictors.shape[1]
        if _rank(centred) - _rank(centred[:, n:]) < n:
            raise InputError(
                "A predictor is constant, or follows from the other predictors and the controls, "
                "as surprisal does from its two parts: leave one out."
            )

    def _centred(
        self, values: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, int]:
        """[n, any] less each participant's mean over `rows`, and the number of such means."""
        who, size = self.participant[rows], self.participant.max() + 1
        counts = np.bincount(who, minlength=size)
        sums = np.stack([np.bincount(who, each, size) for each in values[rows].T], 1)
        # A participant with none of these rows gets the mean of everyone.
        means = np.where(
            counts[:, None] > 0, sums / counts.clip(min=1)[:, None], sums.sum(0) / len(who)
        )
        return values - means[self.participant], int(np.count_nonzero(counts))

    def _fit(self, x: np.ndarray) -> sm.regression.linear_model.RegressionResults:
        """Neighbouring words, and readings of one word, are not independent.

        So the errors are Newey-West's, over each word's summed scores (Driscoll & Kraay 1998).
        """
        centred, _ = self._centred(np.column_stack([self.response, x]))
        options = {
            "time": self.word,
            "maxlags": _NEIGHBOURS,
            "use_correction": False,
            "df_correction": False,
        }
        return sm.OLS(centred[:, 0], centred[:, 1:]).fit(cov_type="hac-groupsum", cov_kwds=options)

    @cached_property
    def fitted(self) -> sm.regression.linear_model.RegressionResults:
        return self._fit(self._x)

    def slope(self, names: list[str]) -> tuple[float, float, float]:
        """The sum of these predictors' slopes, and its interval."""
        weights = np.append(self.predictors.columns.isin(names), np.zeros(self.controls.shape[1]))
        total = self.fitted.t_test(weights)
        return total.effect.item(), *total.conf_int()[0]

    @cached_property
    def fold(self) -> np.ndarray:
        """Each observation's tenth of the corpus. All readings of a word share one."""
        sizes = list(map(len, np.array_split(np.arange(self.word.max() + 1), _FOLDS)))
        return np.repeat(np.arange(_FOLDS), sizes)[self.word]

    @cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Log-likelihoods under fits that never saw the fold: with the predictors, and without."""
        values, n = np.column_stack([self.response, self._x]), self.predictors.shape[1]
        logp = np.empty((2, len(values)))
        for fold in range(_FOLDS):
            held = self.fold == fold
            centred, n_intercepts = self._centred(values, ~held)
            for result, first in zip(logp, (1, 1 + n), strict=True):
                y, x = centred[:, 0], centred[:, first:]
                slopes, _, rank, _ = np.linalg.lstsq(x[~held], y[~held])
                squares = (y - x @ slopes) ** 2
                variance = squares[~held].sum() / ((~held).sum() - rank - n_intercepts)
                result[held] = -0.5 * (np.log(2 * np.pi * variance) + squares[held] / variance)
        return logp[0], logp[1]

    def over_folds(self, values: np.ndarray) -> tuple[float, float, float]:
        """The mean of a value for each observation, with an interval from the folds' means."""
        by_fold = np.bincount(self.fold, values) / np.bincount(self.fold)
        middle, lower, upper = mean_interval(by_fold)
        return values.mean(), values.mean() + lower - middle, values.mean() + upper - middle

    def curve(self, name: str) -> pd.DataFrame:
        """The effect of one predictor as a cubic spline and as a line, both 0 on average."""
        place = list(self.predictors).index(name)
        x = self._x[:, place]
        inner = np.setdiff1d(np.quantile(x, _SPLINE_KNOTS), [x.min(), x.max()])
        knots = np.concatenate([[x.min()] * 4, inner, [x.max()] * 4])
        grid = np.linspace(np.quantile(x, 0.005), np.quantile(x, 0.995), _CURVE_POINTS)
        basis, at_grid = (BSpline.design_matrix(at, knots, 3).toarray()[:, 1:] for at in (x, grid))
        others = np.delete(self._x, place, axis=1)
        weights = np.hstack([at_grid - basis.mean(0), np.zeros((len(grid), others.shape[1]))])
        spline = self._fit(np.hstack([basis, others])).t_test(weights)
        lower, upper = spline.conf_int().T
        line = self.fitted.params[place] * (grid - x.mean())
        return pd.DataFrame(
            {"x": grid, "spline": spline.effect, "lower": lower, "upper": upper, "line": line}
        )


def _rank(x: np.ndarray) -> int:
    if not x.size:
        return 0
    scale = np.sqrt(np.square(x).sum(0))
    # Tables round their numbers, so columns that agree to six digits count as the same.
    return int(np.linalg.matrix_rank(x / np.where(scale > 1e-9, scale, np.inf), tol=1e-6))
