"""Fit.update."""

import dask.dataframe as dd
import numpy as np
import pytest
import r_reference as r
from numpy.testing import assert_allclose

import glmkit as gk


@pytest.mark.parametrize(
    ("name", "change", "formula"),
    [
        ("gaussian_weights", ". ~ . + age", "bwt ~ lwt + race * smoke + age"),
        ("gaussian", ". ~ . - race:smoke", "bwt ~ lwt + race + smoke"),
        ("gaussian_line", "log(.) ~ .", "log(dist) ~ speed"),
        ("gamma_inverse", "~ . - lwt", "bwt ~ race + smoke"),
        ("poisson_offset", ". ~ . - District", "Claims ~ Group + Age + offset(log(Holders))"),
        ("negbin", ". ~ . - Sex", "Days ~ Eth + Age + Lrn"),
        ("ordinal_probit", ". ~ . * Cont", "Sat ~ (Infl + Type + Cont) * Cont"),
        ("multinomial", ". ~ Infl", "Sat ~ Infl"),
        ("guess_probit", ". ~ . - task", "cbind(Correct, Incorrect) ~ log(Contr) + log(Size)"),
        ("firth_cloglog", ". ~ . + ht", "low ~ age + lwt + race + smoke + ht"),
    ],
)
def test_update_changes_formula_and_keeps_options(name, change, formula):
    updated, direct = r.get_cached_fit(name).update(change), r.fit_model(name, formula=formula)
    assert list(updated.coefs()["term"]) == list(direct.coefs()["term"])
    r.assert_same(updated.coefs(), direct.coefs())


def test_update_takes_new_options_and_data():
    r.assert_coefs(r.get_cached_fit("ordinal").update(link="probit"), "ordinal_probit")
    r.assert_coefs(r.fit_model("negbin", family="poisson").update(family="negbin"), "negbin")
    half = r.load_table("birthwt").iloc[::2]
    expected = r.fit_model("binomial", data=half, cluster="block", vcov="HC0")
    r.assert_same(r.get_cached_fit("binomial", "cluster").update(data=half).coefs(), expected.coefs())


def test_update_to_other_family_uses_its_default_link():
    r.assert_same(
        r.get_cached_fit("gaussian_balanced").update(family="poisson").coefs(), r.get_cached_fit("poisson").coefs()
    )


def test_update_restores_rows_dropped_for_removed_term():
    data = r.load_table("cars").assign(extra=lambda d: d.w.where(d.speed > 10))
    updated = gk.glm("dist ~ speed + extra", data).update(". ~ . - extra")
    r.assert_same(updated.coefs(), r.get_cached_fit("gaussian_line").coefs())


@pytest.mark.parametrize(
    ("old", "change", "expected"),
    [
        ("y - z ~ x", "./2 ~ .", "(y - z) / 2 ~ x"),
        ("y + w ~ x", "log(.) ~ .", "log(y + w) ~ x"),
        ("y ~ x - 1", ". ~ .:g", "y ~ 0 + x:g"),
        ("y ~ x - 1", ". ~ g * .", "y ~ 0 + g + x + g:x"),
        ("y ~ x - 1", ". ~ . + 1", "y ~ x"),
        ("y ~ x + offset(z + w)", ". ~ . * g", "y ~ x + g + x:g + offset(z + w)"),
        ("y ~ x + offset(z)", ". ~ . - offset(z)", "y ~ x"),
        ("y ~ x + offset(z)", ". ~ g", "y ~ g"),
    ],
)
def test_dot_substitution_matches_r(sample, old, change, expected):
    assert gk.glm(old, sample).update(change).formula == expected


def test_update_keeps_name_with_backtick(sample):
    fit = gk.glm("y ~ .", sample[["y", "x"]].set_axis(["y", 'it`s "x"'], axis=1))
    assert_allclose(fit.update(". ~ .").params, fit.params)


def test_new_term_uses_current_value_of_variable(sample):
    degree = 1
    fit = gk.glm("y ~ poly(x, degree)", sample)
    degree = 3
    assert len(fit.update("y ~ poly(x, degree)").params) == degree + 1
    assert_allclose(fit.update(". ~ . + poly(z, degree)").params, gk.glm("y ~ poly(x, 1) + poly(z, 3)", sample).params)


def test_new_term_uses_current_value_of_array(sample):
    values = sample["x"].to_numpy()
    fit = gk.glm("y ~ values", sample)
    values = sample["z"].to_numpy()  # noqa: F841
    assert_allclose(fit.update("y ~ values").params, gk.glm("y ~ z", sample).params)
    assert_allclose(fit.update(". ~ . + w").params, gk.glm("y ~ x + w", sample).params)


def test_retained_subset_and_offset_keep_their_variables(sample, assert_same_fit):
    limit = 2
    fit = gk.glm("y ~ x", sample, subset="x > limit", offset="limit * z")
    limit = 3  # noqa: F841
    assert_same_fit(fit.update("y ~ g"), gk.glm("y ~ g + offset(2 * z)", sample.query("x > 2")))
    assert_same_fit(fit.update(subset="x > limit"), gk.glm("y ~ x + offset(2 * z)", sample.query("x > 3")))
    assert_same_fit(fit.update(offset="limit * z"), gk.glm("y ~ x + offset(3 * z)", sample.query("x > 2")))
    assert_same_fit(fit.update(subset=None, offset=None), gk.glm("y ~ x", sample))


def build_option_values(data, option):
    return data["x"] > 2 if option == "subset" else data["n"]


@pytest.mark.parametrize("option", ["weights", "freq", "cluster", "offset", "subset"])
def test_new_data_requires_array_option_again(sample, assert_same_fit, option):
    values = build_option_values(sample, option)
    shuffled = sample.sample(frac=1, random_state=0, ignore_index=True)
    for original in (values.to_numpy(), values.tolist(), values):
        fit = gk.glm("y ~ x", sample, **{option: original})
        with pytest.raises(gk.DataError, match=rf"update\(data=\.\.\., {option}="):
            fit.update(data=shuffled)
    assert_same_fit(fit.update(data=shuffled, **{option: build_option_values(shuffled, option)}), fit)
    assert_same_fit(fit.update(". ~ ."), fit)


@pytest.mark.parametrize("rows", [slice(None, None, -2), slice(50)])
def test_series_option_is_realigned_by_index(sample, assert_same_fit, rows):
    fit = gk.glm("y ~ x", sample, weights=sample["w"])
    assert_same_fit(fit.update(data=sample[rows]), gk.glm("y ~ x", sample[rows], weights="w"))


def test_new_data_requires_dask_series_again(sample):
    partitions = dd.from_pandas(sample, 2)
    with pytest.raises(gk.DataError, match="weights="):
        gk.glm("y ~ x", partitions, weights=partitions["w"]).update(data=dd.from_pandas(sample, 3))


def test_new_data_keeps_list_of_cluster_names(sample):
    fit = gk.glm("y ~ x", sample, cluster=["n", "count"])
    assert_allclose(fit.update(data=sample[::-1]).bse, fit.bse)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + values", {}), ("y ~ x", {"offset": "values"}), ("y ~ x", {"subset": "values > 0"})],
)
def test_new_data_rejects_retained_caller_array(sample, assert_same_fit, formula, options):
    values = np.array(sample["z"])
    fit = gk.glm(formula, sample, **options)
    with pytest.raises(gk.DataError, match="array 'values'"):
        fit.update(data=sample[::-1])
    assert_same_fit(fit.update(data=sample.assign(values=values)[::-1]), fit)


def test_unknown_option_raises_type_error(sample):
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        gk.glm("y ~ x", sample).update(weight="w")
