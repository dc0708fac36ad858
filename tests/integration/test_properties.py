"""Invariants of a fit: to row order, dtypes, column names, the engine and the thread count."""

import _thread
import itertools
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import glmkit as gk

RESULT_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]
MODELS = [
    ("y ~ poly(x, 2) + z * g", "gaussian", None),
    ("y ~ ns(x, df=3) + g", "gamma", "log"),
    ("hit ~ scale(x) + g + h", "binomial", "probit"),
    ("cbind(s, n - s) ~ bs(x, df=5) + g", "binomial", None),
    ("count ~ center(x) * g + offset(log(n))", "quasipoisson", None),
]
DETERMINISTIC_SETTINGS = settings(max_examples=100, derandomize=True, database=None, deadline=None)


@pytest.fixture(params=MODELS, ids=[family for _, family, _ in MODELS])
def fit_model(request, glm):
    formula, family, link = request.param
    return lambda data, **options: glm(formula, data, family, link=link, **options)


def test_fit_is_invariant_to_row_order(fit_model, assert_same_fit, sample):
    fit, expected = fit_model(sample.sample(frac=1, random_state=1)), fit_model(sample)
    assert_same_fit(fit, expected)
    assert_allclose(fit.residuals().sort_index(), expected.residuals(), atol=1e-8)


@pytest.mark.parametrize(("unit", "origin"), [(1e6, 0), (1e-6, 0), (1, 1e4), (-1.8, 32)])
def test_predictions_are_invariant_to_affine_transform(fit_model, sample, unit, origin):
    converted = sample.assign(x=sample.x * unit + origin)
    assert_allclose(
        fit_model(converted).predict()[RESULT_COLUMNS], fit_model(sample).predict()[RESULT_COLUMNS], rtol=1e-7
    )


def test_predictions_are_invariant_to_reference_level(fit_model, sample):
    fit = fit_model(sample.astype({"g": pd.CategoricalDtype(["c", "a", "b"])}))
    assert "g[T.a]" in fit.params
    assert_allclose(fit.predict()[RESULT_COLUMNS], fit_model(sample).predict()[RESULT_COLUMNS], rtol=1e-8)


def test_fit_is_invariant_to_dtype_backend(fit_model, assert_same_fit, sample):
    for data in [sample.convert_dtypes(), sample.convert_dtypes(dtype_backend="pyarrow"), sample.astype(object)]:
        assert_same_fit(fit_model(data), fit_model(sample))


def test_fit_is_invariant_to_index(fit_model, assert_same_fit, sample):
    for index in [pd.Index([0] * len(sample)), pd.MultiIndex.from_frame(sample[["g", "h"]])]:
        fit = fit_model(sample.set_axis(index))
        assert_same_fit(fit, fit_model(sample))
        assert fit.fittedvalues.index.equals(index) and fit.predict().index.equals(index)


def test_freq_equals_repeated_rows(fit_model, assert_same_fit, sample):
    freq = np.random.default_rng(2).integers(0, 5, len(sample))
    fit, expected = fit_model(sample, freq=freq), fit_model(sample.loc[sample.index.repeat(freq)])
    assert_same_fit(fit, expected)
    pd.testing.assert_frame_equal(fit.predict(g=["a", "c"]), expected.predict(g=["a", "c"]), rtol=1e-8)


def test_single_row_prediction_equals_batch_prediction(fit_model, sample):
    fit = fit_model(sample)
    all_predictions = fit.predict(sample)
    assert_allclose(all_predictions.estimate, fit.fittedvalues, rtol=1e-10)
    for row in [0, 17, 89]:
        assert_allclose(
            fit.predict(sample.loc[[row]])[RESULT_COLUMNS], all_predictions.loc[[row], RESULT_COLUMNS], rtol=1e-10
        )


BASE_DATA = pd.DataFrame(np.random.default_rng(3).uniform(1, 3, (40, 3)), columns=["y", "a", "b"]).assign(
    g=list("pqrs") * 10
)
SPECIAL_NAMES = [
    *["my column", "Sepal.Length", "a.b", ".hidden", "2nd", "1", "x^2", "a+b", "a:b", "a~b", "rate (%)", "log(a)"],
    *["it's", 'say "hi"', "#", "größe", "µg", "身長", "class", "None", "TRUE", "C", "I", "np", "Intercept", "T", "c"],
]
TERMS = [
    "{a}",
    "{b}",
    "{g}",
    "C({g})",
    "log({a})",
    "I({b}^2)",
    "poly({a}, 2)",
    "{a}:{g}",
    "({a} + {b})^2",
    "offset({b})",
]


def assert_renaming_preserves_fit(template, names):
    """Fit with the columns renamed, and check against the same model under plain names."""
    quoted = {plain: f"`{name}`" for plain, name in zip(BASE_DATA, names)}
    data = BASE_DATA.set_axis(names, axis=1)
    fit, expected = (
        gk.glm(template.format(**quoted), data),
        gk.glm(template.format(**{c: c for c in BASE_DATA}), BASE_DATA),
    )
    assert_allclose(fit.design_matrix(), expected.design_matrix())
    assert_allclose(fit.predict(data)["estimate"], expected.fittedvalues)


@pytest.mark.parametrize("name", [name for name in SPECIAL_NAMES if name != "Intercept"])
def test_backticks_quote_special_column_names(name):
    assert_renaming_preserves_fit("{y} ~ . + I({a}^2) + {a}:{g}", ["y", name, "b", "g"])


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
@DETERMINISTIC_SETTINGS
@given(
    names=st.lists(
        st.sampled_from(SPECIAL_NAMES) | st.text("ab1 ._^~+-*()[]'\"\\,é", min_size=1, max_size=5),
        min_size=4,
        max_size=4,
        unique=True,
    ),
    left=st.sampled_from(["{y}", "log({y})", "{y} / {b}"]),
    terms=st.lists(st.sampled_from([*TERMS, "."]), min_size=1, max_size=4, unique=True),
)
def test_generated_names_give_same_fit_or_formula_error(names, left, terms):
    try:
        assert_renaming_preserves_fit(f"{left} ~ {' + '.join(terms)}", names)
    except gk.FormulaError as error:
        assert any(name in str(error) or repr(name) in str(error) for name in names)


# Each expression with its columns, computed without the formula parser.
COLUMNS_BY_EXPRESSION = {
    "a": [BASE_DATA.a],
    "`b`": [BASE_DATA.b],
    "log(a + 1)": [np.log(BASE_DATA.a + 1)],
    "I(-b^2 / 2)": [BASE_DATA.b**2],
    "I(a * (b > 2))": [BASE_DATA.a * (BASE_DATA.b > 2)],
    "scale(cos(3 * b))": [np.cos(3 * BASE_DATA.b) - np.cos(3 * BASE_DATA.b).mean()],
    "poly(b, 2, raw=TRUE)": [BASE_DATA.b, BASE_DATA.b**2],
}


def combine_formulas(left, operator, right):
    """The text and the set of terms of `(left) operator (right)`, by the definitions of the operators."""
    (left_text, left_terms), (right_text, right_terms) = left, right
    crossed = {first | second for first in left_terms for second in right_terms}
    terms = {
        "+": left_terms | right_terms,
        "-": left_terms - right_terms,
        ":": crossed,
        "*": left_terms | right_terms | crossed,
        "/": left_terms | {second.union(*left_terms) for second in right_terms},
    }
    if left_terms == right_terms or not terms[operator]:  # x:x is an error, and an empty operand has no definition
        operator = "+"
    return f"({left_text}) {operator} ({right_text})", terms[operator]


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
@DETERMINISTIC_SETTINGS
@given(
    st.recursive(
        st.sampled_from([(text, {frozenset([text])}) for text in COLUMNS_BY_EXPRESSION]),
        lambda operands: st.builds(combine_formulas, operands, st.sampled_from("+-:*/"), operands),
        max_leaves=4,
    )
)
def test_generated_formula_has_expected_terms_and_column_space(formula):
    text, terms = formula
    columns = [
        np.prod(factors, axis=0)
        for term in terms
        for factors in itertools.product(*(COLUMNS_BY_EXPRESSION[expression] for expression in term))
    ]
    expected = np.column_stack([np.ones(len(BASE_DATA)), *columns])
    actual = gk.glm(f"y ~ {text}", BASE_DATA).design_matrix().to_numpy()
    assert actual.shape == expected.shape
    # Equal up to the order, sign and scale of the columns.
    cosines = np.abs((actual / np.linalg.norm(actual, axis=0)).T @ (expected / np.linalg.norm(expected, axis=0)))
    assert_allclose([cosines.max(axis=0), cosines.max(axis=1)], 1, rtol=1e-10)


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_random_tokens_give_least_squares_fit_or_glmkit_error():
    operands = [*"abg.012", "log(a", "I(b", "C(g", "poly(a, 2", "offset(b", "1:2", "a$b", "NA"]
    operators = [*"+++-*/:^(),`'~[]", ") +", ") *", "**", "%in%", "::"]
    rng, fit_count, error_count = np.random.default_rng(5), 0, 0
    for length in rng.integers(1, 6, 400):
        text = " ".join(rng.choice(operators if index % 2 else operands) for index in range(length))
        try:
            fit = gk.glm(f"y ~ {text}{')' * (text.count('(') - text.count(')'))}", BASE_DATA)
        except gk.GlmkitError:
            error_count += 1
            continue
        fit_count += 1
        assert_allclose(fit.design_matrix().T @ (BASE_DATA.y - fit.fittedvalues), 0, atol=1e-6)
    assert min(fit_count, error_count) >= 50


def simulate_data(row_count, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.uniform(1, 5, row_count), "z": rng.normal(size=row_count), "n": rng.integers(1, 9, row_count)}
    )
    data = data.assign(g=rng.choice(list("abcd"), row_count), h=pd.Categorical(rng.choice(["u", "v"], row_count)))
    eta = 0.2 * data.x - 0.3 * data.z + 0.4 * (data.g == "b") - 1
    p = 1 / (1 + np.exp(-eta))
    return data.assign(
        y=rng.gamma(5, np.exp(eta)),
        count=rng.poisson(np.exp(eta + 1)),
        hit=rng.binomial(1, p),
        s=rng.binomial(data.n, p),
    )


@pytest.mark.parametrize("seed", range(30))
def test_engines_agree(assert_same_fit, seed):
    rng = np.random.default_rng(seed)
    formula, family, link = MODELS[seed % len(MODELS)]
    data = simulate_data(rng.integers(150, 1500), seed)
    options = [{}, {"weights": "n"}, {"freq": "n"}][seed % 3]
    blocks, expected = (
        gk.glm(formula, data, family, link=link, engine=e, **options) for e in ["blocks", "statsmodels"]
    )
    assert (blocks.engine, expected.engine) == ("blocks", "statsmodels")
    assert_same_fit(blocks, expected)


def test_auto_engine_depends_on_row_count(sample, large_data):
    for data, engine in [(sample, "statsmodels"), (large_data, "blocks")]:
        fit = gk.glm("count ~ x + g", data, "poisson")
        assert fit.engine == engine and engine in str(fit.summary())


@pytest.fixture(scope="module")
def large_data():
    """Sorted, with missing values, and with a rare level whose counts are nearly all zero."""
    data = simulate_data(100_000, 4).sort_values(["g", "x"], ignore_index=True)
    data["site"] = np.where(data.index % 3, "north", "south")
    data.loc[99_995:, ["site", "count"]] = ["rare", 0]
    data.loc[99_997, "count"] = 2
    data.loc[5::1000, "z"] = np.nan
    data.loc[7::1500, "g"] = None
    return data


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("count ~ x + z + site + g + offset(log(n))", sm.families.Poisson(), {}),
        ("hit ~ g * h", sm.families.Binomial(), {}),
        ("hit ~ ns(x, df=3) + z:g", sm.families.Binomial(sm.families.links.CLogLog()), {"freq": "n"}),
        ("y ~ poly(x, 2) * h + z", sm.families.Gamma(sm.families.links.Log()), {"weights": "n"}),
        ("y ~ C(n) + site", sm.families.Gaussian(), {}),
    ],
)
def test_engines_agree_on_large_data(assert_same_fit, large_data, formula, family, options):
    fit = gk.glm(formula, large_data, family, engine="blocks", **options)
    assert_same_fit(fit, gk.glm(formula, large_data, family, engine="statsmodels", **options))

    # The engines share their last step, so the errors are also checked on the dense matrix.
    matrix, mu = fit.design_matrix().to_numpy(), fit.fittedvalues
    weights = family.weights(mu.to_numpy()) * (large_data.n[mu.index].to_numpy() if options else 1)
    covariance = fit.stats["dispersion"] * np.linalg.inv(matrix.T * weights @ matrix)
    assert_allclose(fit.bse, np.sqrt(np.diag(covariance)), rtol=1e-8)
    predicted = fit.predict(large_data, scale="link").loc[mu.index]
    assert_allclose(predicted.estimate, family.link(mu), atol=1e-9)
    assert_allclose(predicted.std_error**2, (matrix @ covariance * matrix).sum(axis=1), rtol=1e-7)


def get_thread_limits():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}


def test_thread_count_changes_no_result_and_is_restored(assert_same_fit, large_data):
    fits, summaries = [], []
    for threads in [1, 2, 3]:
        with threadpool_limits(threads):
            before = get_thread_limits()
            fits.append(gk.glm("count ~ x + z * g", large_data, "poisson", engine="blocks"))
            summaries.append(gk.pca(large_data, ["x", "z", "y"], scale=True).summary)
            assert before.items() <= get_thread_limits().items()
        assert_same_fit(fits[-1], fits[0], rtol=1e-12)
        assert_allclose(summaries[-1], summaries[0], rtol=1e-12)


@pytest.fixture
def default_sigint_handler():
    """A test run in the background starts with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("default_sigint_handler")
def test_keyboard_interrupt_stops_large_fit(large_data):
    def run_fit(calls, interrupt_index):
        class InterruptingLink(sm.families.links.Logit):
            def inverse(self, z):
                if next(calls) == interrupt_index:
                    _thread.interrupt_main()
                return super().inverse(z)

        gk.glm("hit ~ x + z", large_data, "binomial", link=InterruptingLink(), engine="blocks")

    complete_calls, interrupted_calls = itertools.count(), itertools.count()
    with threadpool_limits(2):
        before = get_thread_limits()
        run_fit(complete_calls, None)
        call_count = next(complete_calls)
        with pytest.raises(KeyboardInterrupt):
            run_fit(interrupted_calls, call_count // 2)
        assert before.items() <= get_thread_limits().items()
    assert next(interrupted_calls) < call_count


def test_import_loads_no_optional_library():
    script = "import sys, glmkit; print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.split()
    assert "glmkit" in module_names
    assert {"matplotlib", "seaborn", "sklearn", "dask", "statsmodels"}.isdisjoint(module_names)
