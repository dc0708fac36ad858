"""Time every public call on a small and a large table, beside statsmodels or scikit-learn where they have one.

The model is unlike those of `benchmarks.run`: a probit with a spline, a logarithm, text factors and an interaction.
"""

import argparse
import itertools
import math
import time
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import glmkit as gk
from benchmarks import machine, markdown

FORMULA = "y ~ bs(age, df=4) + np.log(dose) * site + arm + np.cos(t) + np.sin(t)"
NUMERIC_COLUMNS = ["age", "dose", "t", "weight", "height"]


def simulate_table(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.gamma(6, 5, row_count) for name in NUMERIC_COLUMNS})
    data["site"], data["arm"] = rng.choice(list("abcde"), row_count), rng.choice(["drug", "placebo", "none"], row_count)
    eta = 1.5 * np.log(data.dose / 30) + 0.4 * np.cos(data.t) + 0.3 * (data.arm == "drug")
    return data.assign(y=(rng.normal(eta) > 0) * 1)


def make_render_call(plot: Callable[[], object]) -> Callable[[], None]:
    def render_plot() -> None:
        plot()
        plt.gcf().canvas.draw()
        plt.close("all")

    return render_plot


def make_calls(data: pd.DataFrame) -> dict[str, tuple[Callable[[], object], ...]]:
    """Return each call and its peer's equivalent, if any. Results that a fit caches are timed on a new fit."""

    def fit_glmkit(**options: str) -> gk.Fit:
        return gk.glm(FORMULA, data, "binomial", link="probit", **options)

    def fit_statsmodels(**options: str) -> object:
        return smf.glm(FORMULA, data, family=sm.families.Binomial(sm.families.links.Probit())).fit(**options)

    fit, result, pca = fit_glmkit(), fit_statsmodels(), gk.pca(data, NUMERIC_COLUMNS, scale=True)
    pipeline = make_pipeline(StandardScaler(), PCA()).fit(data[NUMERIC_COLUMNS])
    fits = [fit.update(". ~ . - arm"), fit]
    comparison, hypothesis = gk.compare(fits), "arm[T.none] = arm[T.placebo]"
    grid = {"a": range(10), "b": range(len(data) // 10)}
    return {
        "glm": (fit_glmkit, fit_statsmodels),
        "glm, printed": (lambda: repr(fit_glmkit()), lambda: str(fit_statsmodels().summary())),
        "glm, HC0": (lambda: fit_glmkit(vcov="HC0"), lambda: fit_statsmodels(cov_type="HC0")),
        "coefs": (fit.coefs, result.conf_int),
        "coefs, profile": (lambda: fit.coefs(ci="profile"),),
        "design_matrix": (fit.design_matrix, lambda: smf.glm(FORMULA, data).exog),
        "fittedvalues": (lambda: fit.fittedvalues, result.predict),
        "residuals": (fit.residuals, lambda: result.family.resid_dev(result.model.endog, result.predict())),
        "residuals, quantile": (lambda: fit.residuals("quantile"),),
        "grid": (lambda: fit.grid("age", "site"),),
        "expand_grid": (lambda: gk.expand_grid(grid), lambda: pd.DataFrame(itertools.product(*grid.values()))),
        "predict": (lambda: fit.predict(data), lambda: result.get_prediction(data).summary_frame()),
        "predict, new observation": (lambda: fit.predict(data, interval="prediction"),),
        "anova": (fit.anova,),
        "test": (lambda: fit.test(hypothesis), lambda: result.wald_test(hypothesis, scalar=True)),
        "means": (lambda: fit.means("site", by="arm"),),
        "contrasts": (lambda: fit.contrasts("site", by="arm"),),
        "slopes": (lambda: fit.slopes("dose"), result.get_margeff),
        "threshold": (lambda: fit.threshold("dose", by="site"),),
        "harmonics": (fit.harmonics,),
        "derive": (lambda: fit.derive(lambda b: b["arm[T.none]"] / b["Intercept"]),),
        "augment": (fit.augment, lambda: result.get_influence(observed=False).cooks_distance),
        "check": (fit.check,),
        "vif": (fit.vif,),
        "simulate, 10": (lambda: fit.simulate(10),),
        "bootstrap, 10": (lambda: fit.bootstrap(10),),
        "update": (lambda: fit.update(". ~ . + weight"),),
        "to_statsmodels": (fit.to_statsmodels,),
        "compare": (lambda: gk.compare(fits),),
        "compare, 5 folds": (lambda: gk.compare(fits, cv=5),),
        "plot": (make_render_call(lambda: fit.plot("dose", hue="arm")),),
        "plot_surface": (make_render_call(lambda: fit.plot_surface("dose", "age")),),
        "plot_coefs": (make_render_call(fit.plot_coefs),),
        "plot_checks": (make_render_call(fit.plot_checks),),
        "compare.plot": (make_render_call(lambda: comparison.plot("dose")),),
        "plot_scores": (make_render_call(comparison.plot_scores),),
        "pca": (lambda: gk.pca(data, NUMERIC_COLUMNS, scale=True).summary, lambda: pipeline.fit(data[NUMERIC_COLUMNS])),
        "pca_pipeline": (
            lambda: gk.pca_pipeline(True).fit(data[NUMERIC_COLUMNS]),
            lambda: pipeline.fit(data[NUMERIC_COLUMNS]),
        ),
        "transform": (lambda: pca.transform(data), lambda: pipeline.transform(data[NUMERIC_COLUMNS])),
        "reconstruct": (
            lambda: pca.reconstruct(2),
            lambda: pipeline.inverse_transform(pipeline.transform(data[NUMERIC_COLUMNS])),
        ),
        "plot_scree": (make_render_call(pca.plot_scree),),
        "plot_biplot": (make_render_call(lambda: pca.plot_biplot(hue="arm")),),
    }


def measure_min_duration(call: Callable[[], object]) -> float:
    min_seconds, deadline = math.inf, time.perf_counter() + 0.5
    while (start := time.perf_counter()) < deadline:
        call()
        min_seconds = min(min_seconds, time.perf_counter() - start)
    return min_seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calls", description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 500_000])
    row_counts = parser.parse_args().rows
    plt.switch_backend("agg")
    lines: dict[str, list[str]] = {}
    for row_count in row_counts:
        for name, tools in make_calls(simulate_table(row_count)).items():
            glmkit_seconds, *peer_seconds = map(measure_min_duration, tools)
            ratio = f"{peer_seconds[0] / glmkit_seconds:.1f}×" if peer_seconds else ""
            lines.setdefault(name, [name]).extend([markdown.format_duration(glmkit_seconds), ratio])
    header = [
        "call",
        *(title for row_count in row_counts for title in (f"{row_count:,} rows", "peer's time / glmkit's")),
    ]
    print(
        machine.describe_machine("statsmodels", "scikit-learn"),
        markdown.format_table(header, lines.values()),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
