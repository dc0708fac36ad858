"""Fit and render binned psychometric curves with bands: hue is eccentricity, col is observer."""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from benchmarks.estimates import Estimates
from benchmarks.workload import TimedCall

BIN_COUNT = 6


def _render_curves(axes: np.ndarray) -> Estimates:
    """Draw the figure, then return the curves' y values at one patch size, in ascending order."""
    figure = np.ravel(axes)[0].figure
    figure.canvas.draw()
    lines = [line for ax in np.ravel(axes) for line in ax.lines]
    curves = [line for line in lines if len(line.get_xdata()) > 2 * BIN_COUNT and line.get_linestyle() != "None"]
    y_values = sorted(np.interp(-0.3, *curve.get_xydata().T) for curve in curves)
    plt.close(figure)
    return Estimates(pd.Series(y_values, dtype=float))


def prepare_glmkit(data: pd.DataFrame, **_: int) -> TimedCall:
    import glmkit as gk

    def run_call() -> Estimates:
        fit = gk.glm("correct ~ patchsize * C(eccent) * observer", data, "binomial")
        return _render_curves(fit.plot("patchsize", hue="eccent", col="observer", bins=BIN_COUNT))

    return run_call


def prepare_seaborn(data: pd.DataFrame, resample_count: int = 1_000) -> TimedCall:
    """seaborn's bands come from resampling, by default 1,000 times."""
    import seaborn as sns

    def run_call() -> Estimates:
        layout = {"x": "patchsize", "y": "correct", "hue": "eccent", "col": "observer"}
        grid = sns.lmplot(data, **layout, logistic=True, x_bins=BIN_COUNT, n_boot=resample_count, seed=0)
        return _render_curves(grid.axes)

    return run_call


TOOLS = {"glmkit": prepare_glmkit, "seaborn": prepare_seaborn}
