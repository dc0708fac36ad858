"""Time every call after the fit on every kind of model, and list the slowest as multiples of the fit's own time."""

import argparse
import time
import warnings
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

import glmkit as gk
from benchmarks import machine, markdown
from benchmarks.calls import make_render_call

PREDICTORS = "x + z + arm * site"
MODELS = {
    "gaussian": (f"amount ~ {PREDICTORS}", {}),
    "logistic, clustered": (f"event ~ {PREDICTORS}", {"family": "binomial", "cluster": "clinic"}),
    "negbin": (f"count ~ {PREDICTORS}", {"family": "negbin"}),
    "ordinal": (f"grade ~ {PREDICTORS}", {"family": "ordinal"}),
    "multinomial": (f"grade ~ {PREDICTORS}", {"family": "multinomial"}),
    "linear mixed": (f"amount ~ {PREDICTORS} + (x | subject)", {}),
    "logistic mixed": (f"event ~ {PREDICTORS} + (1 | subject)", {"family": "binomial"}),
    "crossed Poisson": (f"count ~ {PREDICTORS} + (1 | subject) + (1 | clinic)", {"family": "poisson"}),
    "zero-inflated": (f"count ~ {PREDICTORS}", {"family": "negbin", "zero_inflation": "~ z"}),
    "beta": (f"share ~ {PREDICTORS}", {"family": "beta", "dispersion": "~ z"}),
    "tweedie": (f"cost ~ {PREDICTORS}", {"family": "tweedie"}),
    "smooth": ("event ~ s(x) + s(z) + arm * site", {"family": "binomial"}),
    "smooth mixed": ("amount ~ s(x) + z + arm * site + (1 | subject)", {}),
}
type Call = Callable[[gk.Fit, pd.DataFrame], object]
CALLS: dict[str, Call] = {
    "summary": lambda fit, data: repr(fit),
    "stats": lambda fit, data: fit.stats,
    "coefs, profile": lambda fit, data: fit.coefs(ci="profile"),
    "anova": lambda fit, data: fit.anova(),
    "predict": lambda fit, data: fit.predict(data),
    "predict, new observation": lambda fit, data: fit.predict(data, interval="prediction"),
    "residuals, quantile": lambda fit, data: fit.residuals("quantile"),
    "augment": lambda fit, data: fit.augment(),
    "check": lambda fit, data: fit.check(),
    "vif": lambda fit, data: fit.vif(),
    "means": lambda fit, data: fit.means("site", by="arm"),
    "contrasts": lambda fit, data: fit.contrasts("site", by="arm"),
    "slopes": lambda fit, data: fit.slopes("x", by="arm"),
    "slopes of a factor": lambda fit, data: fit.slopes("site"),
    "simulate, 5": lambda fit, data: fit.simulate(5),
    "bootstrap, 5": lambda fit, data: fit.bootstrap(5),
    "compare, 5 folds": lambda fit, data: gk.compare([fit], cv=5),
    "compute_metrics": lambda fit, data: fit.compute_metrics(),
    "get_random_effects": lambda fit, data: fit.get_random_effects(),
    "get_variance_components": lambda fit, data: fit.get_variance_components(),
    "make_table": lambda fit, data: str(gk.make_table(fit)),
    "plot": lambda fit, data: make_render_call(lambda: fit.plot("x", hue="arm"))(),
    "plot_terms": lambda fit, data: make_render_call(fit.plot_terms)(),
    "plot_checks": lambda fit, data: make_render_call(fit.plot_checks)(),
    "plot_random_effects": lambda fit, data: make_render_call(fit.plot_random_effects)(),
}


def simulate_table(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "z": rng.uniform(-1, 1, row_count)})
    data["site"], data["arm"] = rng.choice(list("abcde"), row_count), rng.choice(["drug", "placebo"], row_count)
    data["subject"], data["clinic"] = rng.integers(row_count // 12, size=row_count), rng.integers(30, size=row_count)
    eta = 0.4 * data.x + 0.3 * np.sin(3 * data.z) + 0.3 * (data.arm == "drug")
    eta += rng.normal(0, 0.5, row_count)[data.subject] + rng.normal(0, 0.2, 30)[data.clinic]
    return data.assign(
        amount=rng.normal(eta),
        event=rng.binomial(1, expit(eta)),
        count=rng.poisson(3 * np.exp(eta)) * (rng.random(row_count) > 0.2),
        grade=pd.cut(rng.logistic(eta), [-np.inf, -1, 0, 1, np.inf], labels=list("abcd")),
        share=rng.beta(9 * expit(eta) + 1, 9 * expit(-eta) + 1),
        cost=rng.gamma(2 * rng.poisson(np.exp(eta))),
    )


def measure_duration(call: Call, fit: gk.Fit, data: pd.DataFrame) -> float | None:
    """The time of one call, or None if it has no meaning for this model."""
    start = time.perf_counter()
    try:
        call(fit, data)
    except gk.GlmkitError:
        return None
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model_calls", description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[600, 100_000])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--slowest", type=int, default=20, help="calls to list for each row count")
    arguments = parser.parse_args()
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", gk.GlmkitWarning)
    print(machine.describe_machine())
    for row_count in arguments.rows:
        data, durations = simulate_table(row_count), []
        for model in arguments.models:
            formula, options = MODELS[model]
            fit = gk.glm(formula, data, **options)
            fit_seconds = measure_duration(lambda fit, data: fit.update(), fit, data)
            for name, call in CALLS.items():
                if seconds := measure_duration(call, fit, data):
                    durations.append((seconds, seconds / fit_seconds, model, name))
        lines = [
            [model, name, markdown.format_duration(seconds), f"{ratio:.1f}"]
            for seconds, ratio, model, name in sorted(durations, reverse=True)[: arguments.slowest]
        ]
        print(f"\n{markdown.format_table(['model', 'call', f'{row_count:,} rows', 'fits'], lines)}", flush=True)


if __name__ == "__main__":
    main()
