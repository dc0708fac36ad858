"""A model of every family and kind of term, for the tests of saving."""

import datetime
import math
import warnings
from functools import cache

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm

import glmkit as gk

ROW_COUNT = 120


def soften(x):
    return np.log1p(np.exp(x))


def compute_variance(mean):
    return mean + mean**2 / 3


FUNCTIONS = {"soften": soften, "variance": compute_variance}
VARIABLES = {
    "numpy": np,
    "math": math,
    "cbrt": np.cbrt,
    "soften": soften,
    "knots": [2.0, 3.5],
    "shift": np.float64(0.25),
    "start": pd.Timestamp("2020-01-03"),
    "coding": patsy.Treatment("b"),
    "weights": patsy.ContrastMatrix([[1, 0], [-1, 1], [0, -1]], ["[first]", "[second]"]),
    "options": {"power": 2},
}


def add_typed_columns(data):
    """Columns of other dtypes, which are functions of the columns that a CSV file can hold."""
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["k"], unit="D")
    return data.assign(
        flag=data["z"] > 0,
        dose=data["k"] / 4,
        day=day,
        zoned=day.dt.tz_localize("Europe/Paris"),
        date=[datetime.date(2020, 1, k) for k in data["k"]],
        elapsed=pd.to_timedelta(data["x"].round(2), unit="h"),
        grade=pd.Categorical(data["g"], ["c", "unused", "a", "b"], ordered=True),
        band=pd.cut(data["x"], [0, 2, 3.5, 9]),
        pair=list(zip(data["h"], data["k"] % 2)),
        single=data["x"].astype("float32"),
        nullable=data["k"].astype("Int64"),
        **{"my x": data["x"]},
    )


@cache
def simulate_data(seed=0, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    x, z, index = rng.uniform(1, 5, row_count), rng.normal(size=row_count), np.arange(row_count)
    g, subject, n = rng.choice(["a", "b", "c"], row_count), index % 8, rng.integers(5, 20, row_count)
    eta = 0.4 * x - 0.4 * z + 0.5 * (g == "b") - 1 + 0.7 * np.sin(3.0 * subject)
    p, count = 1 / (1 + np.exp(-eta)), rng.negative_binomial(3, 3 / (3 + np.exp(eta + 0.5)))
    data = pd.DataFrame({"x": x, "z": z, "g": g, "h": rng.choice(["u", "v"], row_count), "subject": subject, "n": n})
    data = data.assign(
        k=index % 3 + 1,
        item=[f"item {number}" for number in rng.integers(0, 5, row_count)],
        household=np.minimum(index // 2, 40),
        w=rng.uniform(0.5, 2, row_count),
        y=rng.gamma(10, np.exp(eta) / 2),
        count=count,
        sparse=count * rng.binomial(1, 0.7, row_count),
        hit=rng.binomial(1, p),
        s=rng.binomial(n, p),
        correct=rng.binomial(n, 0.25 + 0.7 / (1 + np.exp(9 - 3 * x))),
        share=rng.beta(10 * p, 10 * (1 - p)),
        rating=np.digitize(eta + rng.logistic(size=row_count), [-0.5, 1]),
        gappy=np.where(index % 10 == 3, np.nan, z),
    )
    return add_typed_columns(data.assign(amount=data["y"] * (data["sparse"] > 0)))


def replace_variance(family, variance):
    family.variance = variance
    return family


MODELS = {
    "gaussian": ("y ~ x * g + h", {}),
    "intercept_only": ("y ~ 1", {}),
    "no_intercept": ("y ~ 0 + g + x:h", {}),
    "log_response": ("log(y + shift) ~ x + gappy", {"weights": "w", "subset": "z > -1.5 & k != 7"}),
    "binomial": ("hit ~ x + g", {"family": "binomial", "link": "probit", "freq": "k"}),
    "trials": ("cbind(s, n - s) ~ x", {"family": "binomial", "link": "cloglog"}),
    "factor_response": ("h ~ x", {"family": "binomial"}),
    "quasibinomial": ("share ~ x", {"family": "quasibinomial"}),
    "guess_lapse": ("cbind(correct, n - correct) ~ x", {"family": "binomial", "guess": 0.25, "lapse": "estimate"}),
    "estimated_guess": ("cbind(correct, n - correct) ~ x", {"family": "binomial", "guess": "estimate", "lapse": 0.05}),
    "firth": ("hit ~ x + g", {"family": "binomial", "method": "firth"}),
    "separated": ("I(hit * (g != 'c')) ~ x + g", {"family": "binomial"}),
    "completely_separated": ("I(x + z > 3) ~ x + z", {"family": "binomial"}),
    "aliased": ("y ~ x + I(2 * x) + g + I(g == 'b') + I(x + 1e-5 * z)", {}),
    "poisson": ("count ~ x + offset(log(n))", {"family": "poisson", "offset": "log(w)"}),
    "poisson_rates": ("I(count / n) ~ x", {"family": "poisson", "weights": "n"}),
    "quasipoisson": ("count ~ x", {"family": "quasipoisson", "link": "sqrt"}),
    "negbin": ("count ~ x + g", {"family": "negbin"}),
    "gamma": ("y ~ x", {"family": "gamma"}),
    "inverse_gaussian": ("y ~ x", {"family": "inverse_gaussian", "link": "log"}),
    "ordinal": ("rating ~ x + g", {"family": "ordinal", "weights": "k"}),
    "multinomial": ("g ~ x + h", {"family": "multinomial"}),
    "beta": ("share ~ x", {"family": "beta", "dispersion": "~ h"}),
    "tweedie": ("amount ~ x", {"family": "tweedie"}),
    "truncated_poisson": ("I(count + 1) ~ x", {"family": "truncated_poisson"}),
    "truncated_negbin": ("I(count + 1) ~ x", {"family": "truncated_negbin"}),
    "zero_inflated": ("sparse ~ x + g", {"family": "negbin", "zero_inflation": "~ scale(z) + offset(log(w))"}),
    "hurdle": ("sparse ~ x", {"family": "poisson", "hurdle": "~ h"}),
    "hurdle_gamma": ("amount ~ x", {"family": sm.families.Gamma(sm.families.links.Log()), "hurdle": "~ x"}),
    "dispersion": ("y ~ x", {"dispersion": "~ x + g"}),
    "fixed_alpha": ("count ~ x", {"family": sm.families.NegativeBinomial(alpha=0.4)}),
    "fixed_power": ("amount ~ x", {"family": sm.families.Tweedie(sm.families.links.Power(0.3), var_power=1.4)}),
    "loglog": ("hit ~ x", {"family": "binomial", "link": sm.families.links.LogLog()}),
    "quasi": ("count ~ x", {"family": replace_variance(sm.families.Poisson(), sm.families.varfuncs.Power(1.5))}),
    "custom_variance": ("count ~ x", {"family": replace_variance(sm.families.Poisson(), compute_variance)}),
    "hc3": ("y ~ x + g", {"vcov": "HC3"}),
    "hac": ("count ~ x + g", {"family": "poisson", "vcov": "HAC", "lags": 3}),
    "cr2": ("y ~ x + g", {"cluster": "subject"}),
    "cr2_small_clusters": ("y ~ x + g", {"cluster": "household"}),
    "cr2_fixed_effects": ("y ~ x + factor(subject)", {"cluster": "subject"}),
    "multiway": ("y ~ x + g", {"cluster": ["subject", "item"]}),
    "random_slope": ("y ~ x + g + (x | subject)", {}),
    "crossed": ("y ~ x + (1 | subject) + (1 | item)", {"method": "ml"}),
    "nested_groups": ("y ~ x + (1 | item/h)", {}),
    "typed_groups": ("y ~ x + (1 | pair) + (1 | day)", {}),
    "glmm": ("cbind(s, n - s) ~ x + (1 | subject)", {"family": "binomial", "quadrature_points": 5}),
    "ordinal_mixed": ("rating ~ x + (1 | subject)", {"family": "ordinal"}),
    "two_part_mixed": ("sparse ~ x + (1 | subject)", {"family": "poisson", "zero_inflation": "~ 1"}),
    "smooths": ("y ~ s(x, k=5) + s(z, bs='cr', k=4, by=h) + h", {}),
    "cyclic_smooth": ("count ~ s(x, bs='cc', k=5, knots=c(0, 6)) + s(log(n), by=z, k=4)", {"family": "poisson"}),
    "tensor_smooth": ("y ~ s(x, z, bs='te', k=3)", {}),
    "surface": ("y ~ s(x, z, k=6)", {}),
    "smooth_mixed": ("y ~ s(x, k=4) + (1 | subject)", {}),
    "transforms": ("y ~ poly(x, 2) + poly(w, 2, raw=True) + center(z) + standardize(n) + scale(log(k))", {}),
    "splines": ("y ~ bs(x, knots=knots) + ns(z, 3) + poly(w, 3)[, 2]", {}),
    "patsy_splines": ("y ~ 0 + te(cr(x, df=3), cc(z, df=3)) + cr(w, df=3, constraints='center')", {}),
    "numpy": ("y ~ np.log(x) + numpy.sqrt(w) + cbrt(n) + cos(np.pi * z / math.e) + np.where(z > 0, z, 0)", {}),
    "operators": ("y ~ I(`my x`^2) + I(x > 3 & z < 1) + I(k %in% 1:2) + I(n %% 4) + I(w ** options['power'])", {}),
    "summaries": ("y ~ I(x - x.mean()) + I(z / sd(z)) + cut(w, 3) + I(n > quantile(n, 0.4)) + as.numeric(grade)", {}),
    "user_function": ("y ~ soften(z) + I(x * shift)", {}),
    "codings": ("y ~ C(g, Sum) * x + C(k, Poly) + C(item, Helmert) + relevel(h, 'v')", {}),
    "caller_codings": ("y ~ C(g, coding) + C(k, weights) + interaction(h, flag)", {}),
    "numeric_levels": ("y ~ factor(dose) + flag + band + single", {}),
    "date_levels": ("y ~ factor(zoned) + elapsed + pair", {}),
    "dates": ("y ~ date + I(day >= start) + grade", {}),
    "nested_factors": ("y ~ h / factor(nullable) + x", {}),
}


def fit_model(name, data=None):
    formula, options = MODELS[name]
    arguments = {"formula": formula, "data": simulate_data() if data is None else data, **options}
    with warnings.catch_warnings(action="ignore", category=gk.GlmkitWarning):
        return eval("glm(**arguments)", {**VARIABLES, "glm": gk.glm, "arguments": arguments})


get_fit = cache(fit_model)


def save_fit(name, directory):
    path = directory / f"{name}.json"
    get_fit(name).save_model(path, include_coordinates=name == "surface")
    return path


def create_new_rows():
    """Rows that include an extrapolation and a missing value."""
    rows = simulate_data(1, 6).copy()
    rows.loc[0, "x"], rows.loc[1, "z"], rows["w"] = 5.5, np.nan, np.linspace(0.7, 1.7, 6)
    return rows


def compute_predictions(model, rows):
    """Every kind of prediction that `model` has."""
    variants = {
        "response": {},
        "link": {"scale": "link", "level": 0.9},
        "prediction": {"interval": "prediction"},
        "average": {"random_effects": "average"},
    }
    predictions = {}
    for variant, options in variants.items():
        try:
            predictions[variant] = model.predict(rows, **options)
        except gk.GlmkitError:
            if variant == "response":
                raise
    return predictions
