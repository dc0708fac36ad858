"""The rows, numbers, headings and formats of `make_table`."""

import html

import dask.dataframe as dd
import numpy as np
import pytest

import glmkit as gk
from glmkit._reporting.tables.cells import format_coefficients, format_p_value, format_ratios

BIRTHS = gk.dataset("birthwt")


def fit_births(formula, family="binomial", **options):
    return gk.glm(formula, BIRTHS, family, **options)


def get_cells(fits, **options):
    return gk.make_table(fits, **options).to_frame().iloc[:, 0]


def test_crude_odds_ratio_equals_that_of_the_contingency_table():
    counts = np.array([30, 44, 29, 86])  # smokers and others, with and without a low birth weight
    ratio = counts[0] * counts[3] / (counts[1] * counts[2])
    low, high = ratio * np.exp(np.array([-1, 1]) * 1.959964 * np.sqrt((1 / counts).sum()))
    crude, adjusted = [fit_births("low ~ smoke"), fit_births("low ~ C(race)")], fit_births("low ~ smoke + C(race)")
    cells = get_cells({"Crude": crude, "Adjusted": adjusted}, exp=True, labels={"race": "Race", ("race", 1): "White"})
    assert cells.index[:5].tolist() == ["smoke", "Race", "  White", "  2", "  3"]
    assert cells["smoke"] == f"{ratio:.2f} ({low:.2f}, {high:.2f})"
    assert cells[["  White", "N", "Events"]].tolist() == ["Reference", "189", "59"]


def test_stars_style_equals_r():
    cells = get_cells(gk.glm("dist ~ speed", gk.dataset("cars")), style="stars")
    assert cells.tolist()[:4] == ["-17.58*", "(6.76)", "3.93***", "(0.42)"]
    assert cells["R²"] == "0.651"


@pytest.mark.parametrize(
    ("response", "family", "options", "expected"),
    [
        ("low", "binomial", {}, "Odds ratio"),
        ("low", "binomial", {"link": "probit"}, "exp(coefficient)"),
        ("low", "binomial", {"guess": 0.1}, "exp(coefficient)"),
        ("low", "binomial", {"link": "log"}, "Risk ratio"),
        ("low", "binomial", {"link": "cloglog"}, "Hazard ratio"),
        ("low", "poisson", {"vcov": "HC0"}, "Risk ratio"),
        ("ftv", "poisson", {}, "Rate ratio"),
        ("bwt", "gamma", {"link": "log"}, "Mean ratio"),
        ("log(bwt)", "gaussian", {}, "Geometric mean ratio"),
    ],
)
def test_heading_names_the_quantity(response, family, options, expected):
    assert get_cells(fit_births(f"{response} ~ smoke", family, **options), exp=True).name == f"{expected} (95% CI)"


def test_geometric_mean_ratio_is_independent_of_the_base():
    natural, decimal = (get_cells(fit_births(f"{log}(bwt) ~ smoke", "gaussian"), exp=True) for log in ("log", "log10"))
    assert natural["smoke"] == decimal["smoke"]


def test_reference_row_follows_the_coding():
    cells = get_cells(fit_births("low ~ C(race, Treatment(2)) + C(smoke, Sum)"), exp=True)
    assert cells["  2"] == "Reference"
    assert "  0 vs. mean" in cells


def test_spline_has_a_joint_test_and_no_ratio():
    fit = fit_births("bwt ~ ns(lwt, 3)", "gamma", link="log", vcov="HC1")
    row = gk.make_table(fit, exp=True).to_frame().loc["lwt (spline, 3 df)"]
    assert row.tolist() == ["—", format_p_value(fit.anova()["p_value"].iloc[0])]


def test_smooth_has_one_row():
    cells = get_cells(gk.glm("accel ~ s(times)", gk.dataset("mcycle")))
    assert cells.index[:3].tolist() == ["Intercept", "times (smooth)", "N"]
    assert cells["times (smooth)"] == "edf 8.62"


@pytest.mark.parametrize(
    ("formula", "family", "options", "section"),
    [
        ("race ~ smoke", "multinomial", {}, "3 vs. 1"),
        ("ftv ~ age + smoke", "poisson", {"hurdle": "~ smoke"}, "Zero part"),
    ],
)
def test_last_section_has_its_own_coefficients(formula, family, options, section):
    fit = fit_births(formula, family, **options)
    cells = get_cells(fit, exp=True, digits=4)
    estimate = fit.coefs(exp=True)["estimate"].iloc[-1]
    assert cells.iloc[cells.index.tolist().index(section) + 1].startswith(f"{estimate:.4f} (")


def test_cut_points_are_not_exponentiated():
    fit = fit_births("ordered(race) ~ smoke", "ordinal")
    cells = get_cells(fit, exp=True, digits=3)
    assert cells["1 | 2"].startswith(f"{fit.params['1|2']:.3f}")
    assert cells["smoke"].startswith(f"{np.exp(fit.params['smoke']):.3f}")


def test_footer_has_the_variance_components_of_lme4():
    fit = gk.glm("Reaction ~ Days + (Days | Subject)", gk.dataset("sleepstudy"))
    cells = get_cells(fit, labels={"Subject": "Person"})
    names = ["Groups: Person", "SD: Person (Intercept)", "SD: Person (Days)", "SD: Residual"]
    assert cells[names].tolist() == ["18", "24.74", "5.92", "25.59"]


def test_clustered_table_on_dask_equals_that_in_memory():
    eager, lazy = (
        get_cells(gk.glm("low ~ smoke + C(race)", rows, "binomial", cluster="age", vcov="HC1"), omit="race")
        for rows in (BIRTHS, dd.from_pandas(BIRTHS, npartitions=2))
    )
    assert lazy.equals(eager)
    assert eager[["Clusters: age", "Standard errors"]].tolist() == ["24", "Clustered (HC1)"]
    assert "race" not in eager


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_aliased_and_separated_coefficients_are_named():
    cells = get_cells(fit_births("low ~ smoke + I(2 * smoke) + I(bwt < 1500)"), exp=True)
    assert cells["I(2 * smoke)"] == "Not estimable"
    assert cells["  True"] == "∞ (separation)"


def test_numbers_keep_small_effects():
    assert format_ratios(1.971, 1.042, 3.718, None) == ["1.97", "1.04", "3.72"]
    assert format_ratios(1.000021, 1.000011, 1.000031, None) == ["1.00002", "1.00001", "1.00003"]
    assert format_ratios(0.0031, 0.0004, 0.024, None) == ["0.0031", "0.00040", "0.02"]
    assert format_coefficients([0.00146], 0.00079, None) == ["0.00146"]
    assert [format_p_value(p) for p in (0.0004, 0.0498, 0.2)] == ["<0.001", "0.0498", "0.200"]


def test_text_is_escaped_in_each_format():
    text = "<b>5% & $_|\\"
    table = gk.make_table({text: fit_births("low ~ smoke")}, labels={"smoke": text}, caption=text)
    assert table.to_html().count(html.escape(text)) == 3
    assert table.to_latex().count(r"\textless{}b\textgreater{}5\% \& \$\_\textbar{}\textbackslash{}") == 3
    assert table.to_markdown().count(r"&lt;b>5% & \$\_\|\\") == 3
    assert text in table.to_frame().index


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"smok": "Smoker"}}, "Did you mean 'smoke'"),
        ({"labels": ["Smoker"]}, "must be a dict"),
        ({"style": "star"}, "Did you mean 'stars'"),
        ({"omit": "age"}, "in no model"),
        ({"statistics": "aicc"}, "Did you mean 'aic'"),
        ({"digits": -1}, "digits=-1"),
        ({"level": 95}, "level=95"),
    ],
)
def test_invalid_option_raises_data_error(options, message):
    with pytest.raises(gk.DataError, match=message):
        gk.make_table(fit_births("low ~ smoke"), **options)


def test_invalid_fits_raise_data_error():
    fit = fit_births("low ~ smoke")
    for fits in ([], {}, "low ~ smoke", {"Crude": [fit, fit]}):
        with pytest.raises(gk.DataError):
            gk.make_table(fits)


def test_footer_merges_reordered_groupings_and_lists_the_residual_last():
    data = gk.dataset("sleepstudy").assign(week=lambda frame: frame["Days"] // 5)
    terms = ["(1 | Subject)", "(1 | Subject:week)", "(1 | week:Subject)"]
    frame = gk.make_table([gk.glm(f"Reaction ~ Days + {term}", data) for term in terms]).to_frame()
    labels = [label for label in frame.index.get_level_values(0) if label.startswith("SD")]
    assert labels == ["SD: Subject (Intercept)", "SD: Subject:week (Intercept)", "SD: Residual"]
