"""What bands and tables can show in place of an interval: how far the runs, or an estimate from them, vary."""

import numpy as np

from seedbed.stats.inference.aggregates import ACROSS_ENVS, Scores
from seedbed.stats.inference.intervals import resample


def standard_deviation(scores: Scores) -> float:
    """Of all the runs together, with n - 1 degrees of freedom. NaN for one run."""
    pooled = np.concatenate(scores)
    if len(pooled) < 2:
        return np.nan
    # Without the shift, equal scores can have a spread in their last digits.
    return float((pooled - pooled[0]).std(ddof=1))


def standard_error(scores: Scores) -> float:
    """Of the mean on one env, or of the IQM across several by the stratified bootstrap. NaN if an env has one run."""
    if min(map(len, scores)) < 2:
        return np.nan
    if len(scores) == 1:
        return standard_deviation(scores) / float(np.sqrt(len(scores[0])))
    runs = np.mean([len(env) for env in scores])
    # Resampling n runs finds (n - 1) / n of their variance.
    replicates = ACROSS_ENVS["iqm"](resample(scores))
    return float((replicates - replicates[0]).std() * np.sqrt(runs / (runs - 1)))
