"""95% intervals."""

import numpy as np
from scipy.special import ndtri, stdtrit

_UPPER = 0.975


def mean_interval(values: np.ndarray) -> tuple[float, float, float]:
    """The mean, and Student's interval around it."""
    if len(values) < 2:
        return values.mean() if len(values) else np.nan, np.nan, np.nan
    margin = stdtrit(len(values) - 1, _UPPER) * values.std(ddof=1) / np.sqrt(len(values))
    return values.mean(), values.mean() - margin, values.mean() + margin


def correlation_interval(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Pearson's r, and the interval from Fisher's transformation."""
    if len(first) < 4 or not (first.std() and second.std()):
        return np.nan, np.nan, np.nan
    r, margin = np.corrcoef(first, second)[0, 1], ndtri(_UPPER) / np.sqrt(len(first) - 3)
    with np.errstate(divide="ignore"):
        return r, np.tanh(np.arctanh(r) - margin), np.tanh(np.arctanh(r) + margin)
