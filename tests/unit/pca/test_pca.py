"""PCA against R's prcomp and princomp (reference/pca.R), and as a scikit-learn pipeline."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import glmkit as gk

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "pca.json").read_text())
parametrize_scale = pytest.mark.parametrize("scale", [False, True])


@pytest.fixture
def events():
    return gk.dataset("heptathlon").drop(columns="score")


def assert_matches_reference(pca, reference, scale, count):
    deviations, rotation, scores = (
        np.array(reference["scaled" if scale else "unscaled"][k]) for k in ["sdev", "rotation", "scores"]
    )
    signs = np.sign(rotation[abs(rotation).argmax(axis=0), np.arange(rotation.shape[1])])
    variance_ratios = deviations**2 / (deviations**2).sum()
    assert_allclose(
        pca.summary.iloc[:, :count],
        np.array([deviations, variance_ratios, variance_ratios.cumsum()])[:, :count],
        rtol=1e-6,
    )
    assert_allclose(pca.loadings.iloc[:, :count], (rotation * signs)[:, :count], atol=1e-8)
    assert_allclose((pca.scores.iloc[:, :count] - (scores * signs)[:, :count]) / deviations[:count], 0, atol=1e-5)


@parametrize_scale
@pytest.mark.parametrize("name", REFERENCE["prcomp"])
def test_pca_matches_prcomp(name, scale):
    data = np.array(REFERENCE["prcomp"][name]["data"])
    assert_matches_reference(
        gk.pca(data, scale=scale), REFERENCE["prcomp"][name], scale, min(len(data) - 1, data.shape[1])
    )


@parametrize_scale
def test_pca_matches_princomp(events, scale):
    assert_matches_reference(gk.pca(events, scale=scale, ddof=0), REFERENCE["princomp"], scale, 7)


@parametrize_scale
def test_large_table_matches_svd(scale):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(100_000, 6)) @ rng.normal(size=(6, 6)) + 1e6
    data = data[data[:, 0].argsort()]
    centred = (data - data.mean(axis=0)) / (data.std(axis=0, ddof=1) if scale else 1)
    expected = np.linalg.svd(centred, compute_uv=False) / np.sqrt(len(data) - 1)
    assert_allclose(gk.pca(data, scale=scale).summary.loc["Standard deviation"], expected, rtol=1e-8)


def test_tables_are_labelled(events):
    pca, components = gk.pca(events), [f"PC{k}" for k in range(1, 8)]
    assert list(pca.summary.index) == [
        "Standard deviation",
        "Proportion of Variance",
        "Cumulative Proportion",
    ]
    assert list(pca.loadings.index) == list(pca.correlations.index) == list(events.columns)
    assert pca.scores.index.equals(events.index)
    for table in [pca.summary, pca.loadings, pca.scores, pca.correlations]:
        assert list(table.columns) == components


@parametrize_scale
@pytest.mark.parametrize("ddof", [0, 1])
def test_correlations_match_corrcoef(events, scale, ddof):
    pca = gk.pca(events, scale=scale, ddof=ddof)
    assert_allclose(pca.correlations, np.corrcoef(events.T, pca.scores.T)[:7, 7:], atol=1e-10)


@pytest.mark.parametrize("columns", [["shot", "javelin"], "~ shot + javelin"])
def test_columns_accepts_list_or_formula(events, columns):
    pd.testing.assert_frame_equal(gk.pca(events, columns).loadings, gk.pca(events[["shot", "javelin"]]).loadings)


@parametrize_scale
def test_float32_is_computed_in_float64(events, scale):
    single = (events + 1000).astype("float32")
    assert_allclose(gk.pca(single, scale=scale).scores, gk.pca(single.astype(float), scale=scale).scores, atol=1e-11)


def test_n_components_truncates_full_fit():
    data = np.random.default_rng(0).normal(size=(600, 80))  # a size at which scikit-learn's solver is random
    full, first, second = gk.pca(data), gk.pca(data, n_components=2), gk.pca(data, n_components=2)
    for table in ["summary", "loadings", "scores"]:
        assert_allclose(getattr(first, table), getattr(full, table).iloc[:, :2], atol=1e-10)
        assert_array_equal(getattr(first, table), getattr(second, table))


@pytest.mark.parametrize("seed", range(10))
def test_first_tied_loading_is_positive(seed):
    data = np.random.default_rng(seed).normal(size=(30, 2)) * [1, 37]
    assert_allclose(gk.pca(data, scale=True).loadings.iloc[0], np.sqrt(0.5))


@pytest.mark.parametrize(("values", "scale"), [(3, True), (0.1, True), ("text", False), ([np.inf, *range(24)], False)])
def test_unusable_column_is_named_in_error(events, values, scale):
    with pytest.raises(gk.DataError, match="wind"):
        gk.pca(events.assign(wind=values), scale=scale)


@pytest.mark.parametrize("columns", [["shot", "javlin"], "~ shot + javlin"])
def test_unknown_column_error_suggests_nearest_name(events, columns):
    with pytest.raises(gk.GlmkitError, match="Did you mean 'javelin'"):
        gk.pca(events, columns)


@pytest.mark.parametrize("n_components", [0, 8])
def test_n_components_out_of_range_raises_data_error(events, n_components):
    with pytest.raises(gk.DataError, match="n_components"):
        gk.pca(events, n_components=n_components)


def test_incomplete_rows_are_dropped(events):
    data = events.assign(shot=events.shot.iloc[1:])
    pd.testing.assert_frame_equal(gk.pca(data, scale=True).scores, gk.pca(events.iloc[1:], scale=True).scores)
    with pytest.raises(gk.DataError, match="shot"):
        gk.pca(data, missing="raise")


def test_transform_matches_columns_by_name(events):
    pca = gk.pca(events, scale=True)
    pd.testing.assert_frame_equal(pca.transform(events.iloc[3:5, ::-1].assign(note="x")), pca.scores.iloc[3:5])
    with pytest.raises(gk.DataError, match="shot"):
        pca.transform(events.drop(columns="shot"))


@parametrize_scale
def test_reconstruct_matches_truncated_svd(events, scale):
    pca, scales = gk.pca(events, scale=scale), events.std().to_numpy() if scale else 1
    u, s, vt = np.linalg.svd((events - events.mean()) / scales, full_matrices=False)
    rank_two = u[:, :2] * s[:2] @ vt[:2] * scales
    assert_allclose(pca.reconstruct(2, add_mean=False), rank_two, atol=1e-9)
    assert_allclose(pca.reconstruct(2), rank_two + events.mean().to_numpy(), atol=1e-9)
    assert_allclose(pca.reconstruct(7), events, atol=1e-9)


@parametrize_scale
def test_fitted_pipeline_returns_scores(events, scale):
    pca = gk.pca(events, scale=scale, n_components=3)
    assert isinstance(pca.pipeline, Pipeline) and list(pca.pipeline.named_steps) == ["scaler", "pca"]
    assert_allclose(pca.pipeline.transform(events), pca.scores, atol=1e-10)
    assert_allclose(pca.pipeline.inverse_transform(pca.scores.to_numpy()), pca.reconstruct(3), atol=1e-9)
    assert_allclose(pca.pipeline["pca"].explained_variance_ratio_, pca.summary.loc["Proportion of Variance"])
    assert_allclose(clone(pca.pipeline).fit_transform(events), pca.scores, atol=1e-9)


@parametrize_scale
@pytest.mark.parametrize("ddof", [0, 1])
def test_unfitted_pipeline_supports_clone_and_set_output(events, scale, ddof):
    pipeline = clone(gk.pca_pipeline(scale=scale, n_components=2, ddof=ddof)).set_output(transform="pandas")
    scores = pipeline.fit_transform(events + 1e6)
    assert scores.index.equals(events.index)
    assert_allclose(scores, gk.pca(events, scale=scale, n_components=2, ddof=ddof).scores, atol=1e-7)


def test_pipeline_supports_cross_validation(events):
    score = gk.dataset("heptathlon")["score"]
    model = make_pipeline(gk.pca_pipeline(scale=True), LinearRegression())
    # Regression on every component is regression on the columns.
    assert_allclose(cross_val_predict(model, events, score), cross_val_predict(LinearRegression(), events, score))


@pytest.mark.parametrize(("step", "scale"), [("scaler", False), ("scaler", True), ("pca", False)])
def test_pipeline_step_passes_estimator_checks(step, scale):
    check_estimator(gk.pca_pipeline(scale=scale)[step], on_skip=None)


@parametrize_scale
@pytest.mark.parametrize("ddof", [0, 1])
def test_fitted_pipeline_equals_refitted_pipeline(events, scale, ddof):
    pca = gk.pca(events, scale=scale, n_components=3, ddof=ddof)
    refitted = clone(pca.pipeline).fit(events)
    for step in ["scaler", "pca"]:
        for name, value in vars(refitted[step]).items():
            if name.endswith("_") and value is not None and name != "feature_names_in_":
                assert_allclose(getattr(pca.pipeline[step], name), value, atol=1e-10, err_msg=name)
    assert_allclose(refitted["pca"].explained_variance_, pca.summary.loc["Standard deviation"] ** 2)


@pytest.mark.parametrize("smallest", [1e-3, 1e-9])
def test_ill_conditioned_large_table_has_accurate_last_component(smallest):
    rng, rows = np.random.default_rng(0), 300_000
    noise = rng.normal(size=(rows, 3))
    scores = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(rows - 1) * [2, 1, smallest]
    pca = gk.pca(scores @ np.linalg.qr(rng.normal(size=(3, 3)))[0])
    assert_allclose(pca.summary.loc["Standard deviation"], [2, 1, smallest], rtol=1e-6)


def test_variance_proportion_selects_component_count(events):
    assert list(gk.pca(events, scale=True, n_components=0.8).summary) == ["PC1", "PC2"]


def test_formula_terms_are_evaluated_on_new_rows(events):
    pca = gk.pca(events, "~ log(shot) + scale(javelin)")
    computed_terms = pd.DataFrame({"a": np.log(events.shot), "b": events.javelin / events.javelin.std()})
    assert_allclose(pca.scores, gk.pca(computed_terms).scores, atol=1e-12)
    assert_allclose(pca.transform(events.iloc[:2]), pca.scores.iloc[:2])


@pytest.mark.parametrize("formula", ["shot ~ .", "~ shot * javelin", "~ poly(shot, 2)", "~ C(shot) + javelin"])
def test_unsupported_formula_raises_formula_error(events, formula):
    with pytest.raises(gk.FormulaError, match="shot"):
        gk.pca(events, formula)


def test_transform_returns_nan_for_incomplete_row(events):
    pca = gk.pca(events)
    scores = pca.transform(events.assign(shot=events.shot.iloc[1:]))
    assert scores.iloc[0].isna().all()
    assert_allclose(scores.iloc[1:], pca.scores.iloc[1:])


def test_scores_are_isolated_from_later_edits(events):
    expected, array = gk.pca(events.copy()).scores, events.to_numpy(copy=True)
    fits = [gk.pca(events), gk.pca(array)]
    events.iloc[0, 0] = array[0, 0] = 99
    for pca in fits:
        assert_allclose(pickle.loads(pickle.dumps(pca)).scores, expected)


def test_constant_column_is_accepted_without_scaling(events):
    pca = gk.pca(events.assign(wind=0.1))
    assert_allclose(pca.summary.iloc[:, :7], gk.pca(events).summary)
    assert pca.correlations.loc["wind"].isna().all()


@parametrize_scale
def test_dask_pca_equals_in_memory_pca_with_lazy_rows(sample, scale):
    data = sample.assign(z=sample.z.mask(sample.index < 12), x=sample.x + 1e9)
    lazy = dd.from_pandas(data, npartitions=9)
    lazy, data = lazy.query("index < 30 or index >= 50"), data.drop(range(30, 50))  # empty partitions
    actual, expected = (gk.pca(table, "~ x + z + log(y) + n", scale=scale) for table in (lazy, data))
    assert_allclose(actual.summary, expected.summary, rtol=1e-10)
    for rows, expected_rows in [
        (actual.scores, expected.scores),
        (actual.reconstruct(2), expected.reconstruct(2)),
        (expected.transform(lazy), expected.transform(data)),
    ]:
        assert isinstance(rows, dd.DataFrame)
        pd.testing.assert_frame_equal(rows.compute(), expected_rows, atol=1e-6, check_index_type=False)


def test_dask_data_are_read_once(sample):
    reads = []

    def read_partition(start):
        reads.append(start)
        return sample[["x", "z"]].iloc[start : start + 30]

    pca = gk.pca(dd.from_map(read_partition, [0, 30, 60], meta=sample[["x", "z"]].iloc[:0]), scale=True)
    assert list(pca.scores.columns) == ["PC1", "PC2"]
    assert sorted(reads) == [0, 30, 60]


@pytest.mark.parametrize("smallest", [1, 1e-2, 1e-7])
def test_pipeline_on_tall_data_matches_svd(smallest):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    data = rng.normal(size=(5000, 3)) * [3, 2, smallest] @ rotation + 50
    expected = np.linalg.svd(data - data.mean(axis=0), compute_uv=False)
    np.testing.assert_allclose(gk.pca_pipeline().fit(data)["pca"].singular_values_, expected, rtol=1e-8)


def test_pipeline_centres_float32_in_float64():
    data = (np.random.default_rng(0).normal(size=(40, 3)) + 1e6).astype("float32")
    pca = gk.pca(data)
    assert_allclose(pca.pipeline.transform(data), pca.scores, atol=1e-8)
